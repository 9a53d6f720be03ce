"""The stages of a search, which each kind of design supplies to the driver."""

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Generic

import numpy as np

from inverse_design.analysis.verification import Verification
from inverse_design.geometry.designs import Design, Designs, Simulator
from inverse_design.models.simulators import Surrogate
from inverse_design.optimise.landscape import Candidates, Landscape, Parametrisation
from inverse_design.optimise.optimisers import optimiser_named
from inverse_design.optimise.settings import Search
from inverse_design.optimise.state import (
    Answer,
    Counts,
    Explored,
    Finished,
    Point,
    Polished,
    TuningSample,
)
from inverse_design.optimise.task import Task
from inverse_design.physics.response import Response
from inverse_design.runtime import progress
from inverse_design.runtime.errors import SolverError
from inverse_design.runtime.executor import Executor

# Work that can be sent to another process: from its generator, its argument, and counts to add to.
Work = Callable[[np.random.Generator, Any, Counts], Answer]
Judge = Callable[[Design], tuple[Finished, Verification]]


@contextmanager
def drop_on_failure() -> Iterator[None]:
    """Goes around the work on one candidate, which the search can do without."""
    try:
        yield
    except SolverError as error:
        progress.say(f"  dropped a candidate, as its solve failed: {error}")


@dataclass
class Round(Generic[Point]):
    """What one round of exploring is told of those before it, and what it may use."""

    number: int
    executor: Executor
    counts: Counts
    tried: list[Point] = field(default_factory=list)  # before and after each polish that ended
    nearest: list[Point] = field(default_factory=list)  # the last round's best miss, if any
    samples: list[TuningSample] = field(default_factory=list)

    def share(
        self, work: Work[Answer], random: np.random.Generator, arguments: Sequence[Any]
    ) -> Iterator[Answer]:
        """Has the workers do its parts. One whose solve fails has no answer."""
        tasks = list(zip(random.spawn(len(arguments)), arguments, strict=True))
        for answer, counts in self.executor.map(functools.partial(attempt, work), tasks):
            self.counts.add(counts)
            if answer is not None:
                yield answer


@dataclass(frozen=True)
class Strategy(ABC, Generic[Point]):
    """The stages of a search for one kind of design. It travels to the workers."""

    task: Task
    surrogate: Surrogate | None  # without one, the solver explores too
    settings: Search
    start: Any = None  # a design to begin from, which round 0 takes as it is

    # `effort` scales the number of rounds and nothing else, so a longer search begins the same way.
    rounds: ClassVar[int]
    rounds_when_open: ClassVar = 2
    exploring_orders: ClassVar = 45
    finalists: ClassVar = 1  # how many are finished if none was good enough on the way
    is_brief: ClassVar = True  # whether a polish takes less time than a process does to start

    @property
    @abstractmethod
    def space(self) -> Parametrisation:
        """What the optimiser searches."""

    @property
    def is_quick(self) -> bool:
        """Whether a design takes under a millisecond to score, and not about ten."""
        return bool(self.surrogate and self.surrogate.is_quick)

    @property
    def simulator(self) -> Simulator:
        return self.surrogate or self.task.solver(self.exploring_orders)

    @property
    def last_round(self) -> int:
        return self.scaled(self.rounds)

    @property
    def usual_rounds(self) -> int:
        """An open task has the rounds after these only while no design is met."""
        is_open = self.task.is_open and self.task.problem.is_verified
        return (
            min(self.scaled(self.rounds_when_open), self.last_round) if is_open else self.last_round
        )

    def scaled(self, count: int) -> int:
        return math.ceil(round(count * self.settings.effort, 6)) or 1

    @abstractmethod
    def explore(self, random: np.random.Generator, round_: Round[Point]) -> Explored[Point]:
        """Finds a few designs that are worth polishing."""

    @abstractmethod
    def polish(self, random: np.random.Generator, point: Point, counts: Counts) -> Polished[Point]:
        """Improves one design locally."""

    @abstractmethod
    def enough(self, rounds: int) -> float:
        """The miss at which a polished design is finished at once, after so many whole rounds."""

    def settle(self, point: Point, executor: Executor, counts: Counts) -> Polished[Point]:
        """Readies a design for finishing. With a miss above 1, it waits until all others failed."""
        return Polished(point, 0.0)

    @abstractmethod
    def attempts(
        self, random: np.random.Generator, point: Point, judge: Judge, counts: Counts
    ) -> Iterator[Finished]:
        """Yields the design on the 1 nm grid, and then each correction of it."""

    @abstractmethod
    def draw(self, point: Point) -> Design | None:
        """Puts a design on the 1 nm grid, without the solver's help."""

    def is_same(self, point: Point, other: Point) -> bool:
        return False

    def describe(self, point: Point) -> list[str]:
        """Its sizes in words, if it has few."""
        return []

    def landscape(self, counts: Counts, space: Parametrisation | None = None) -> Landscape:
        """On the `simulator`, whose answers are counted."""
        simulator, count = (
            self.simulator,
            Counts(surrogate=1) if self.surrogate else Counts(solver=1),
        )

        def simulate(designs: Designs) -> Response:
            counts.add(count, len(designs))
            return simulator(designs)

        return self.task.landscape(space or self.space, simulate)

    def optimise(
        self, landscape: Landscape, starts: Candidates, random: np.random.Generator
    ) -> Candidates:
        return optimiser_named(self.settings.method)(landscape, starts, random)

    def announce(self, round_: int) -> None:
        model = "surrogate" if self.surrogate else "solver"
        how = f"{self.settings.method} search on the {model}" if round_ else "the given geometry"
        progress.say(f"Round {round_}: {how}")

    def until(self, deadline: float) -> "Strategy[Point]":
        return replace(self, task=replace(self.task, deadline=deadline))


def attempt(
    work: Work[Answer], task: tuple[np.random.Generator, Any]
) -> tuple[Answer | None, Counts]:
    """Does a piece of work in any process. If its solve fails, it has no answer."""
    answer, counts = None, Counts()
    with drop_on_failure():
        answer = work(*task, counts)
    return answer, counts
