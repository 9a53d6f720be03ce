"""`evaluate`: scores a model on a data set, and plots where it errs."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from inverse_design.models.comparison import Comparison
from inverse_design.models.matching import Frame
from inverse_design.models.stored import (
    FORMAT,
    HELD_OUT,
    Data,
    as_dataset,
    designs,
    label,
    training_record,
)
from inverse_design.report.evaluation import picture_bytes
from inverse_design.report.model_wording import counted, score
from inverse_design.runtime.disk import (
    allow_replacing,
    file_errors,
    replace_files,
    require_unchanged,
)
from inverse_design.runtime.errors import InputError
from inverse_design.runtime.executor import executing
from surrogate.model import PRETRAINED, Model

_WORST = 5
_FILES = _PICTURE, _SCORES = "evaluation.png", "evaluation.json"


@dataclass(frozen=True)
class Evaluation:
    folder: Path
    comparison: Comparison
    trained_on: int  # how many of the samples the model is known to have seen

    @property
    def summary(self) -> str:
        found = self.comparison
        lines = score(found.errors, counted(len(found.data), "sample"))
        if len(found.true_poles) and not found.poles_are_listed:
            lines.append("The data list no poles, so theirs were fitted to the spectra.")
        if self.trained_on:
            lines.append(f"The model was trained on {self.trained_on} of these, which flatters it.")
        lines.append("The worst, by rms error:")
        lines += [f"  {found.rms[at]:<9.3g}{found.data.name(at)}" for at in found.ranking[:_WORST]]
        return "\n".join([*lines, f"Wrote {self.folder / _PICTURE} and {_SCORES}"])

    def as_dict(self) -> dict[str, Any]:
        found = self.comparison
        return {
            "format": FORMAT,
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
    """Without `data`, on the samples that `train` held out. Raises InputError."""
    home = None if isinstance(model, Model) else _folder_of(model)
    name = home.resolve().name if home else "model"
    if data is None:
        if not (home and (home / HELD_OUT).exists()):
            raise InputError(f"{name}: it has no {HELD_OUT}; give a data set to score it on")
        data = home / HELD_OUT
    source, record = label(data), training_record(home) if home else {}
    folder = Path(out or Path("results", f"{name}-on-{source.stem}"))
    if force:
        allow_replacing(folder, _FILES)
    require_unchanged(folder, _FILES)
    with executing(1, device) as executor, executor.here():
        if not isinstance(model, Model):
            with file_errors(Path(model)):
                model = Model.load(home or model)
        frame = Frame.of_model(model.card)
        comparison = Comparison.of(model, frame.matched(as_dataset(data), source))
        picture = picture_bytes(comparison, f"{name} on {source.name}")
    seen = set(record.get("designs", ()))
    result = Evaluation(folder, comparison, sum(each in seen for each in designs(comparison.data)))
    scores = (json.dumps(result.as_dict(), indent=2) + "\n").encode()
    replace_files(folder, {_PICTURE: picture, _SCORES: scores})
    return result


def _folder_of(model: str | Path) -> Path:
    shipped = {each.name: each for each in sorted(PRETRAINED.glob("*/"))}
    with file_errors(path := Path(model)):
        if path.is_dir():
            return path
    if found := shipped.get(str(model).strip().lower()):
        return found
    raise InputError(f"{model}: no model's folder, nor one of those shipped: {', '.join(shipped)}")
