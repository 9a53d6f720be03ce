"""`evaluate`: scores a model on a data set, and plots where it errs."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from inverse_design.models import stored
from inverse_design.models.comparison import Comparison, Signature
from inverse_design.models.stored import HELD_OUT, Data, as_dataset, counted, design_marks
from inverse_design.report.evaluation import picture_bytes
from inverse_design.runtime.disk import (
    allow_replacing,
    file_errors,
    replace_files,
    require_unchanged,
)
from inverse_design.runtime.errors import InputError, as_path, require_flags
from inverse_design.runtime.executor import executing
from surrogate.model import Model, model_folder

_WORST = 5
_FILES = _PICTURE, _SCORES = "evaluation.png", "evaluation.json"


@dataclass(frozen=True, repr=False)
class Evaluation:
    """What `evaluate` found. `as_dict()` is the content of evaluation.json in `folder`."""

    folder: Path
    comparison: Comparison
    trained_on: int  # how many of the samples the model is known to have seen

    @property
    def summary(self) -> str:
        found = self.comparison
        lines = stored.describe_errors(found.errors, counted(len(found.data), "sample"))
        if len(found.true_poles) and not found.poles_are_listed:
            lines.append("The data list no poles, so theirs were fitted to the spectra.")
        if self.trained_on:
            lines.append(f"The model was trained on {self.trained_on} of these, which flatters it.")
        lines.append("The worst, by rms error:")
        lines += [f"  {found.rms[at]:<9.3g}{found.data.name(at)}" for at in found.ranking[:_WORST]]
        return "\n".join([*lines, f"Wrote {self.folder / _PICTURE} and {_SCORES}"])

    def __repr__(self) -> str:
        found = self.comparison
        rms, samples = found.errors.scattering_mse**0.5, counted(len(found.data), "sample")
        return f"<Evaluation: rms error {rms:.3g} on {samples}, in {self.folder}>"

    def as_dict(self) -> dict[str, Any]:
        found = self.comparison
        return {
            "format": stored.FORMAT,
            **found.errors.model_dump(),
            "poles": "listed" if found.poles_are_listed else "fitted",
            "trained_on": self.trained_on,
            "samples": [
                {
                    "name": found.data.name(at),
                    "rms": found.rms[at],
                    "estimated_rms": found.estimated[at],
                }
                for at in found.ranking
            ],
        }


def evaluate(
    model: Model | str | Path,
    data: Data | None = None,
    out: str | Path | None = None,
    *,
    force: bool = False,
    device: str = "cpu",
) -> Evaluation:
    """Scores a surrogate on a data set, and writes evaluation.png and evaluation.json.

    Args:
        model: A model's folder, the name of a shipped model, or a `surrogate.Model`.
        data: A data set's file, or a `surrogate.Dataset`. By default, what `train` held out.
        out: The folder to write. By default it is results/<model>-on-<data>.
        force: Replace files that were changed.
        device: "cpu", "cuda" or "auto".

    Returns the scores, as `summary` and `as_dict()`. Raises InputError.
    """
    require_flags(force=force)
    with executing(1, device) as executor, executor.here():
        home = None
        if not isinstance(model, Model):
            with file_errors(path := as_path("model", model, "a Model, its folder or its name")):
                model = Model.load(home := model_folder(path))
        name = home.resolve().name if home else "model"
        record = stored.training_record(home) if home else {}
        if data is None:
            if not (home and (home / HELD_OUT).exists()):
                raise InputError(f"{name}: it has no {HELD_OUT}; give a data set to score it on")
            data = home / HELD_OUT
        data, source = as_dataset("data", data)
        folder = as_path("out", Path("results", f"{name}-on-{source.stem}") if out is None else out)
        if force:
            allow_replacing(folder, _FILES)
        require_unchanged(folder, _FILES)
        comparison = Comparison.of(model, Signature.of_model(model.card).convert(data, source))
        picture = picture_bytes(comparison, f"{name} on {source.name}")
    seen = set(record.get("designs", ()))
    result = Evaluation(
        folder, comparison, sum(each in seen for each in design_marks(comparison.data))
    )
    scores = (json.dumps(result.as_dict(), indent=2) + "\n").encode()
    replace_files(folder, {_PICTURE: picture, _SCORES: scores})
    return result
