"""A folder of geometries and S-parameters, as a data set."""

import functools
import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from inverse_design.io.maps import SUFFIXES, read_map
from inverse_design.models.importing.arrays import read_arrays
from inverse_design.models.importing.causality import ENGINEERING, PHYSICS, direction
from inverse_design.models.importing.checks import COMPARISONS, Sample, by_design, require_passive
from inverse_design.models.importing.manifest import Listed, read_manifest
from inverse_design.models.importing.spectrum import MAX_VALUES, Spectrum
from inverse_design.models.importing.tables import read_table
from inverse_design.models.importing.touchstone import read_touchstone
from inverse_design.runtime import progress
from inverse_design.runtime.errors import InputError
from inverse_design.runtime.files import blamed_on
from surrogate.dataset import Dataset

MAX_MAP_PIXELS = 500_000_000
_TABLES = (".csv", ".tsv", ".txt", ".dat", ".xlsx", ".xlsm", ".xls", ".ods")


@dataclass(frozen=True)
class Reading:
    """How the user wants the files read."""

    time: str | None
    powers: bool
    skip_bad: bool
    pixels: int
    periodic: bool
    rows: str | None
    etched: bool

    def time_of(self, spectrum: Spectrum) -> str | None:
        return self.time or (ENGINEERING if spectrum.is_touchstone else None)


class _Files:
    """A name may come from Windows, where backslashes separate and letter case doesn't count."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._inside = functools.cache(
            lambda path: {e.name.lower(): e for e in sorted(path.glob("*"))}
        )

    def find(self, name: str, what: str) -> Path:
        if not name:
            raise ValueError(f"it names no {what}")
        path = self._folder
        try:
            for part in Path(name.replace("\\", "/")).parts:
                exact = path / part
                path = exact if exact.exists() else self._inside(path).get(part.lower(), exact)
            if not path.is_file():
                raise ValueError(f"its {what} is missing: there is no file {path}")
        except OSError as error:
            raise ValueError(f"its {what} can't be read: {error.strerror}") from error
        return path


def import_folder(manifest: Path, reading: Reading) -> tuple[Dataset, list[str], list[str]]:
    """The data, notes on how they were read, and each sample that was left out, with the cause."""
    listed, texts = read_manifest(manifest)
    if listed[0].map is None and (reading.periodic or reading.rows or reading.etched):
        raise InputError(f"{manifest}: periodic, rows and tone describe maps, but it lists none")
    if listed[0].map is not None and len(listed) * reading.pixels**2 > MAX_MAP_PIXELS:
        raise InputError(f"pixels: all maps together are past the limit of {MAX_MAP_PIXELS}")
    samples, faults = _read_all(manifest, listed, reading)
    for check in (*COMPARISONS, lambda left: _backward(manifest, left, reading)):
        found = dict(check(samples)) if samples else {}
        faults |= {each.listed.line: cause for each, cause in found.items()}
        samples = [each for each in samples if each not in found]
    bad = [f"{each}: {faults[each.line]}" for each in listed if each.line in faults]
    if not samples or (bad and not reading.skip_bad):
        advice = "; mend them, or leave them out with --skip-bad" * bool(samples)
        first = f"{manifest}: {len(bad)} of {len(listed)} samples can't be used{advice}"
        raise InputError("\n  ".join([first, *bad]))
    kept = [group[0] for group in by_design(samples)]
    _require_few(manifest, len(kept) * max(each.spectrum.values.size for each in kept))
    notes = _notes(kept, reading) + [
        f"The column {name} holds text, and was not read." for name in texts
    ]
    if repeats := len(samples) - len(kept):
        notes.append(f"Rows that only repeat another sample were dropped: {repeats}.")
    return _dataset(kept, reading), notes, bad


def _read_all(
    manifest: Path, listed: list[Listed], reading: Reading
) -> tuple[list[Sample], dict[int, str]]:
    """And the faults, by line."""
    samples, faults, values, files = [], {}, 0, _Files(manifest.parent)
    with progress.bar(f"Reading {len(listed)} samples", len(listed)) as advance:
        for each in listed:
            advance()
            try:
                sample = _sample(files, each, reading)
            except ValueError as error:
                faults[each.line] = str(error)
                continue
            if sample.spectrum.has_phases and not reading.time_of(sample.spectrum):
                raise InputError(
                    f"time: {each.file} has phases, whose sign it does not state; give "
                    f"--time=-iwt for {PHYSICS}, or --time=+jwt for {ENGINEERING}"
                )
            _require_few(manifest, values := values + sample.spectrum.values.size)
            samples.append(sample)
    return samples, faults


def _sample(files: _Files, listed: Listed, reading: Reading) -> Sample:
    if listed.fault:
        raise ValueError(listed.fault)
    path = files.find(listed.file, "spectrum")
    try:
        with np.errstate(all="ignore"), blamed_on(path):  # what overflows is refused by name
            spectrum = _spectrum(path, reading.powers)
            require_passive(spectrum)
    except InputError as error:
        raise ValueError(str(error).removeprefix(f"{path}: ")) from error
    if reading.powers:
        spectrum = spectrum.as_powers()
    elif reading.time_of(spectrum) == ENGINEERING:
        spectrum = replace(spectrum, values=spectrum.values.conj())
    pixels = None if listed.map is None else _map(files.find(listed.map, "map"), reading)
    return Sample(listed, spectrum, pixels)


def _spectrum(path: Path, powers: bool) -> Spectrum:
    suffix = path.suffix.lower()
    if re.fullmatch(r"\.(s\d+p|ts)", suffix):
        return read_touchstone(path)
    if suffix == ".npz":
        return read_arrays(path)
    if suffix in _TABLES:
        return read_table(path, powers)
    raise ValueError("a spectrum is Touchstone (.s2p and the like, .ts), .npz, .csv or .xlsx")


def _map(path: Path, reading: Reading) -> np.ndarray:
    """Each new pixel is the mean over its area."""
    if path.suffix.lower() not in SUFFIXES:
        raise ValueError(f"its map {path.name} is none of {', '.join(SUFFIXES)}")

    def overlaps(count: int) -> np.ndarray:
        edges = np.linspace(0, reading.pixels, count + 1) - np.arange(reading.pixels)[:, None]
        return np.diff(edges.clip(0, 1))

    share = read_map(path, reading.rows, reading.etched).share
    return (overlaps(share.shape[0]) @ share @ overlaps(share.shape[1]).T).astype(np.float32)


def _backward(manifest: Path, samples: list[Sample], reading: Reading) -> list[tuple[Sample, str]]:
    """If most samples that show a direction run backwards, the option is at fault."""
    directions = {each: direction(each.spectrum) for each in samples}
    backward = [each for each, sign in directions.items() if sign < 0]
    if sum(directions.values()) < 0:
        stated = reading.time_of(backward[0].spectrum)
        raise InputError(
            f"time: with {stated}, the resonances of {len(backward)} of the {len(samples)} samples "
            f"in {manifest} grow in time, such as those of {backward[0].listed.file}; "
            f"give --time={'+jwt' if stated == PHYSICS else '-iwt'}"
        )
    return [(each, "its resonances grow in time: it has the other time sign") for each in backward]


def _require_few(manifest: Path, values: int) -> None:
    if values > MAX_VALUES:
        raise InputError(
            f"{manifest}: samples x frequencies x ports² is past the limit of {MAX_VALUES}"
        )


def _notes(samples: list[Sample], reading: Reading) -> list[str]:
    spectra = [each.spectrum for each in samples]
    notes = [f"Time was read as {reading.time_of(each)}." for each in spectra if each.has_phases]
    notes += [note for each in spectra for note in each.notes]
    if samples[0].pixels is not None:
        rows = reading.rows or "x in arrays, and as on screen in images"
        material = np.mean([each.pixels.mean() for each in samples if each.pixels is not None])
        notes.append(
            f"Maps were read with rows as {rows}; white or 1 is "
            f"{'etched' if reading.etched else 'material'}, so {material:.1%} is material."
        )
    return list(dict.fromkeys(notes))


def _dataset(samples: list[Sample], reading: Reading) -> Dataset:
    names, maps = samples[0].listed.parameters, [e.pixels for e in samples if e.pixels is not None]
    return Dataset.of(
        {name: [each.listed.parameters[name] for each in samples] for name in names},
        [each.spectrum.wavelength_nm for each in samples],
        [each.spectrum.values for each in samples],
        maps=np.array(maps) if maps else None,
        periodic=reading.periodic,
        powers=not samples[0].spectrum.has_phases,
        names=[each.listed.file for each in samples],
    )
