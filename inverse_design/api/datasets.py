"""`dataset`: solves a recipe's designs, or imports a user's own."""

import shutil
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from inverse_design.analysis.problem import focus
from inverse_design.api.inputs import as_recipe, is_etched
from inverse_design.geometry.motif import Motif
from inverse_design.models.core import Core
from inverse_design.models.data import dataset_in_parts
from inverse_design.models.importing.causality import convention
from inverse_design.models.importing.folder import Reading, import_folder
from inverse_design.models.importing.manifest import MAX_SAMPLES, manifest_in
from inverse_design.models.library import domain_of
from inverse_design.models.stored import fingerprint
from inverse_design.recipe.limits import require_verified
from inverse_design.recipe.schema import Recipe
from inverse_design.report.model_wording import contents
from inverse_design.runtime.disk import file_errors, locked
from inverse_design.runtime.errors import InputError, choice, whole
from inverse_design.runtime.executor import Executor, executing
from surrogate.dataset import Dataset
from surrogate.network import MAX_PIXELS
from surrogate.storage import DamagedFileError

MAX_ORDERS = 2000
_PART, _ON_AXIS = 50, 48  # designs in one file; real frequencies of each


@dataclass(frozen=True)
class Made:
    path: Path
    data: Dataset
    notes: list[str]
    skipped: list[str]  # each bad sample, with its cause

    @property
    def summary(self) -> str:
        skipped = [f"Left out {each}" for each in self.skipped]
        return "\n".join([*contents(self.data), *self.notes, *skipped, f"Wrote {self.path}"])


def dataset(
    source: Recipe | str | Path,
    out: str | Path | None = None,
    *,
    force: bool = False,
    samples: int | None = None,
    orders: int | None = None,
    seed: int | None = None,
    workers: int | None = None,
    device: str = "cpu",
    scheduler: str | None = None,
    time: str | None = None,
    powers: bool = False,
    skip_bad: bool = False,
    pixels: int | None = None,
    periodic: bool = False,
    rows: str | None = None,
    tone: str = "material",
) -> Made:
    """Writes a data set, from a recipe or from a folder with designs.csv. Raises InputError."""
    if manifest := _manifest(source):
        _require_unset("a recipe", samples=samples, orders=orders, seed=seed, workers=workers)
        _require_unset("a recipe", device=device != "cpu", scheduler=scheduler)
        reading = Reading(
            None if time is None else convention(time),
            powers,
            skip_bad,
            _whole("pixels", pixels, 36, 4, MAX_PIXELS),
            periodic,
            rows and choice("rows", rows, ("x", "y", "screen")),
            is_etched(tone),
        )
        path = _target(out, manifest.absolute().parent.resolve().name)
        return _saved(Made(path, *import_folder(manifest, reading)), force)
    require_verified(recipe := as_recipe(source), "dataset")
    _require_unset("a folder", time=time, powers=powers, skip_bad=skip_bad, pixels=pixels)
    _require_unset("a folder", periodic=periodic, rows=rows, tone=is_etched(tone))
    job = _Solving(
        recipe,
        _whole("samples", samples, 500, 1, MAX_SAMPLES),
        _whole("orders", orders, 121, 9, MAX_ORDERS),
        _whole("seed", seed, recipe.search.seed, 0, 2**63 - 1),
    )
    with executing(workers, device, scheduler) as executor:
        return job.written(_target(out, recipe.source.stem), force, executor)


@dataclass(frozen=True)
class _Solving:
    recipe: Recipe
    samples: int
    orders: int
    seed: int

    def written(self, path: Path, force: bool, executor: Executor) -> Made:
        """Finished parts wait in a folder beside the file, for the same job to go on from."""
        domain = domain_of(self.recipe, focus(self.recipe))
        motif = Motif.of(self.recipe.device) if self.recipe.device.kind == "phc" else None
        source = f"solved with {self.orders} plane waves from seed {self.seed}"
        if not force and (old := _existing(path)) is not None:  # before the work, not after it
            told = old.description
            if (told.domain, told.source, len(old)) != (domain, source, self.samples):
                raise _in_the_way(path)
        job = fingerprint(domain.model_dump_json(), source, executor.device)
        folder = path.with_name(f"{path.name}.{job}.parts")
        with locked(folder):
            with file_errors(path), executor.here():
                data = dataset_in_parts(
                    motif, domain, self._parts, self.orders, _ON_AXIS, folder, executor
                )
            told = data.description.model_copy(update={"source": source})
            notes = [f"They were {source}. Lengths are in periods."]
            if not Core.of(self.recipe).is_whole:
                notes.append(
                    "They leave out absorption and distant films, which a run adds itself."
                )
            made = _saved(Made(path, replace(data, description=told), notes, []), force)
        shutil.rmtree(folder, ignore_errors=True)
        return made

    @property
    def _parts(self) -> list[tuple[int, int]]:
        starts = range(0, self.samples, _PART)
        seeds = (np.random.SeedSequence([done, self.seed]).generate_state(1)[0] for done in starts)
        return [
            (min(_PART, self.samples - done), int(seed))
            for done, seed in zip(starts, seeds, strict=True)
        ]


def _manifest(source: Recipe | str | Path) -> Path | None:
    """A folder's own, or one that is named itself."""
    if isinstance(source, Recipe):
        return None
    with file_errors(path := Path(source)):
        if path.is_dir():
            return manifest_in(path)
    return path if path.suffix.lower() in (".csv", ".tsv") else None


def _require_unset(kind: str, **options: object) -> None:
    for key, value in options.items():
        if value is not None and value is not False:
            raise InputError(f"{key}: it applies only where the source is {kind}")


def _whole(key: str, value: int | None, default: int, least: int, most: int) -> int:
    return default if value is None else whole(key, value, least, most)


def _target(out: str | Path | None, name: str) -> Path:
    with file_errors(path := Path(out or f"{name}.safetensors")):
        if path.is_dir():
            raise InputError(f"{path}: it is a folder; out names the data set's file")
    return path


def _existing(path: Path) -> Dataset | None:
    try:
        return Dataset.load(path) if path.exists() else None
    except DamagedFileError as error:
        raise _in_the_way(path) from error


def _in_the_way(path: Path) -> InputError:
    return InputError(f"{path}: another file is there; choose another name, or use --force")


def _saved(made: Made, force: bool) -> Made:
    old = None if force else _existing(made.path)
    if old is not None and fingerprint(old) != fingerprint(made.data):
        raise _in_the_way(made.path)
    if old is None:
        with file_errors(made.path):
            made.path.parent.mkdir(parents=True, exist_ok=True)
            made.data.save(made.path)
    return made
