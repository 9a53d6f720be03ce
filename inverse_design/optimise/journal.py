"""The search's state: the answers of its finished steps, as plain JSON values.

A step depends only on the steps before it and on its name, which seeds it. So a search that is
given an earlier one's answers goes on to the very same design.
"""

import json
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass
class Journal:
    seed: int
    answers: dict[str, Any] = field(default_factory=dict)
    save: Callable[[dict[str, Any]], object] = id

    def random(self, name: str) -> np.random.Generator:
        return np.random.default_rng([self.seed, zlib.crc32(name.encode())])

    def clear(self) -> None:
        self.answers.clear()
        self.save(self.answers)

    def step(self, name: str, work: Callable[[np.random.Generator], Any]) -> Any:
        if name not in self.answers:
            answer = work(self.random(name))
            self.answers[name] = json.loads(json.dumps(answer))
            self.save(self.answers)
        return self.answers[name]
