"""`train`: fits a surrogate to a data set, and scores it on samples that it never saw."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pydantic

from inverse_design.models.matching import Frame
from inverse_design.models.stored import (
    FORMAT,
    HELD_OUT,
    RECORD,
    Data,
    as_dataset,
    designs,
    fingerprint,
    label,
    training_record,
)
from inverse_design.models.training import resumed_training
from inverse_design.report.model_wording import choices, counted, score
from inverse_design.runtime.disk import (
    allow_replacing,
    file_errors,
    locked,
    replace_files,
    require_unchanged,
)
from inverse_design.runtime.errors import InputError
from inverse_design.runtime.executor import executing
from inverse_design.runtime.files import blamed_on
from surrogate import Dataset, Model, Options
from surrogate.model import CARD, WEIGHTS

MIN_SAMPLES = 10
_FILES = (CARD, WEIGHTS, HELD_OUT, RECORD)


@dataclass(frozen=True)
class Trained:
    folder: Path
    model: Model
    held_out: Dataset

    @property
    def summary(self) -> str:
        card = self.model.card
        return "\n".join(
            [
                f"Trained on {card.trained_on}.",
                choices(card.architecture),
                *score(card.errors, counted(len(self.held_out), "held-out sample")),
                f"Wrote {self.folder}. For the plots: qnm-design evaluate {self.folder}",
            ]
        )


def train(
    data: Data,
    out: str | Path | None = None,
    *,
    test: Data | None = None,
    force: bool = False,
    device: str = "cpu",
    steps: int | None = None,
    seed: int | None = None,
    head: str | None = None,
    encoder: str | None = None,
    modes: int | None = None,
    width: int | None = None,
    depth: int | None = None,
    lossy: bool | None = None,
    delays: bool | None = None,
    symmetry: str | Sequence[str] | None = None,
) -> Trained:
    """Writes a model to `out`. What is None is as in `surrogate.Options`. Raises InputError."""
    listed = symmetry if isinstance(symmetry, str) else ",".join(symmetry or ())
    options = _options(
        steps=steps,
        seed=seed,
        head=head and head.strip().lower(),
        encoder=encoder and encoder.strip().lower(),
        modes=modes,
        width=width,
        depth=depth,
        lossy=lossy,
        delays=delays,
        symmetry=listed.lower().replace(",", " ").split() or None,
    )
    if not options.steps:
        raise InputError("steps: must be at least 1, not 0")
    source = label(data)
    folder = Path(out or Path("models", source.stem))
    with executing(1, device) as executor, executor.here():
        whole = as_dataset(data)
        rest, held_out = _held_out(whole, source, test)
        learnt, validation = rest.split()
        with blamed_on(source):
            options.channels(whole)  # the samples that are held out must fit the options too
            architecture = options.architecture(learnt)
        job = fingerprint(rest, held_out, options.model_dump_json(), executor.device)
        checkpoint = folder / f"checkpoint-{job}.safetensors"
        with file_errors(folder), _claimed(folder, job, force, source):
            with blamed_on(source):
                model = resumed_training(
                    learnt,
                    held_out,
                    options,
                    checkpoint,
                    validation=validation,
                    architecture=architecture,
                )
            record = {"format": FORMAT, "fingerprint": job, "designs": designs(rest)}
            files = {RECORD: json.dumps(record).encode(), HELD_OUT: held_out.to_bytes()}
            replace_files(folder, files | model.files(), outdated=_FILES)
            checkpoint.unlink(missing_ok=True)
    return Trained(folder, model, held_out)


def _options(**given: object) -> Options:
    try:
        return Options.model_validate({k: v for k, v in given.items() if v is not None})
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        cause = first["msg"].replace("Input should", "must")
        raise InputError(f"{first['loc'][0]}: {cause}, not {first['input']!r}") from error


def _held_out(data: Dataset, source: Path, test: Data | None) -> tuple[Dataset, Dataset]:
    """The samples to learn from, and those for the score. No option changes which they are."""
    if len(data) < MIN_SAMPLES:
        raise InputError(
            f"{source}: {counted(len(data), 'sample')} are too few; training needs {MIN_SAMPLES} "
            "or more, since some are held out to stop it and to score it"
        )
    if len(set(known := designs(data))) == 1:
        raise InputError(f"{source}: no parameter or map differs between its samples")
    if test is None:
        return data.split()
    held_out = Frame.of_data(data).matched(as_dataset(test), label(test, "test"))
    if held_out.description.powers and not data.description.powers:
        raise InputError(f"{label(test, 'test')}: it has powers alone, and can't score the phases")
    if shared := set(known) & set(designs(held_out)):
        raise InputError(
            f"{label(test, 'test')}: {len(shared)} of its designs are also in {source}, "
            "and would flatter the score"
        )
    return data, held_out


@contextmanager
def _claimed(folder: Path, job: str, force: bool, source: Path) -> Iterator[None]:
    if source.resolve() == (folder / HELD_OUT).resolve():
        raise InputError(f"{source}: the output would replace this input; choose another folder")
    with locked(folder):
        taken = any((folder / name).exists() for name in _FILES)
        if force:
            allow_replacing(folder, _FILES)
        elif taken and training_record(folder).get("fingerprint") != job:
            raise InputError(
                f"{folder}: it holds another model; choose another folder, or use --force"
            )
        require_unchanged(folder, _FILES)
        yield
