"""Training that shows its progress, and goes on from a checkpoint."""

import functools
from pathlib import Path
from typing import Any

from inverse_design.runtime import progress
from surrogate import Dataset, Model, Options, train
from surrogate.storage import DamagedFileError


def resumed_training(
    data: Dataset, test: Dataset, options: Options, checkpoint: Path, **keywords: Any
) -> Model:
    """The keywords are those of `surrogate.train`."""
    if checkpoint.exists():
        progress.say(f"Going on from {checkpoint}")
    fit = functools.partial(train, data, test, options, checkpoint=checkpoint, **keywords)
    with progress.bar("Training the surrogate", options.steps) as advance:
        try:
            return fit(advance=advance)
        except DamagedFileError as error:
            progress.say(f"{error}, so training starts afresh")
            checkpoint.unlink()
            return fit(advance=advance)
