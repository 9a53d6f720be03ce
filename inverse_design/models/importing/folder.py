"""A folder of geometries and S-parameters, as a data set."""

import functools
import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from inverse_design.io.maps import SUFFIXES, read_map
from inverse_design.models.data import averaged_maps
from inverse_design.models.importing.checks import COMPARISONS, Sample, by_design, require_passive
from inverse_design.models.importing.manifest import Listed, read_manifest
from inverse_design.models.importing.spectrum import (
    MAX_VALUES,
    SParameters,
    read_spectrum,
)
from inverse_design.runtime import progress
from inverse_design.runtime.errors import InputError
from inverse_design.runtime.files import blamed_on
from surrogate.dataset import Dataset
from surrogate.rational import time_sign

MAX_MAP_PIXELS = 500_000_000
PHYSICS, ENGINEERING = "exp(-iwt)", "exp(+jwt)"


@dataclass(frozen=True)
class ImportOptions:
    """How the user wants the files read."""

    time: str | None
    powers: bool
    skip_bad: bool
    pixels: int
    periodic: bool
    rows: str | None
    etched: bool

    def time_of(self, spectrum: SParameters) -> str | None:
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


def import_folder(manifest: Path, options: ImportOptions) -> tuple[Dataset, list[str], list[str]]:
    """The data, notes on how they were read, and each sample that was left out, with the cause."""
    listed, unread = read_manifest(manifest)
    if listed[0].map is None and (options.periodic or options.rows or options.etched):
        raise InputError(f"{manifest}: periodic, rows and tone describe maps, but it lists none")
    if listed[0].map is not None and len(listed) * options.pixels**2 > MAX_MAP_PIXELS:
        raise InputError(f"pixels: all maps together are past the limit of {MAX_MAP_PIXELS}")
    samples, faults = _read_all(manifest, listed, options)
    for check in (*COMPARISONS, lambda left: _backward(manifest, left, options)):
        found = dict(check(samples)) if samples else {}
        faults |= {each.listed.line: cause for each, cause in found.items()}
        samples = [each for each in samples if each not in found]
    bad = [f"{each}: {faults[each.line]}" for each in listed if each.line in faults]
    if not samples or (bad and not options.skip_bad):
        advice = "; mend them, or leave them out with --skip-bad" * bool(samples)
        first = f"{manifest}: {len(bad)} of {len(listed)} samples can't be used{advice}"
        raise InputError("\n  ".join([first, *bad, *unread]))
    kept = [group[0] for group in by_design(samples)]
    _require_few(manifest, len(kept) * max(each.spectrum.values.size for each in kept))
    notes = _notes(kept, options) + unread
    if repeats := len(samples) - len(kept):
        notes.append(f"Rows that only repeat another sample were dropped: {repeats}.")
    return _dataset(kept, options), notes, bad


def _read_all(
    manifest: Path, listed: list[Listed], options: ImportOptions
) -> tuple[list[Sample], dict[int, str]]:
    """And the faults, by line."""
    samples, faults, values, files = [], {}, 0, _Files(manifest.parent)
    with progress.bar(f"Reading {len(listed)} samples", len(listed)) as advance:
        for each in listed:
            advance()
            try:
                sample = _sample(files, each, options)
            except ValueError as error:
                faults[each.line] = str(error)
                continue
            if sample.spectrum.has_phases and not options.time_of(sample.spectrum):
                raise InputError(
                    f"time: {each.file} has phases, whose sign it does not state; give "
                    f"--time=-iwt for {PHYSICS}, or --time=+jwt for {ENGINEERING}"
                )
            _require_few(manifest, values := values + sample.spectrum.values.size)
            samples.append(sample)
    return samples, faults


def _sample(files: _Files, listed: Listed, options: ImportOptions) -> Sample:
    if listed.fault:
        raise ValueError(listed.fault)
    path = files.find(listed.file, "spectrum")
    try:
        with np.errstate(all="ignore"), blamed_on(path):  # what overflows is refused by name
            spectrum = read_spectrum(path, options.powers)
            require_passive(spectrum)
    except InputError as error:
        raise ValueError(str(error).removeprefix(f"{path}: ")) from error
    if options.powers:
        spectrum = spectrum.as_powers()
    elif options.time_of(spectrum) == ENGINEERING:
        spectrum = replace(spectrum, values=spectrum.values.conj())
    pixels = None if listed.map is None else _map(files.find(listed.map, "map"), options)
    return Sample(listed, spectrum, pixels)


def _map(path: Path, options: ImportOptions) -> np.ndarray:
    if path.suffix.lower() not in SUFFIXES:
        raise ValueError(f"its map {path.name} is none of {', '.join(SUFFIXES)}")
    share = torch.tensor(read_map(path, options.rows, options.etched).share.copy())
    return averaged_maps(share.double(), options.pixels).numpy(force=True)


def _backward(
    manifest: Path, samples: list[Sample], options: ImportOptions
) -> list[tuple[Sample, str]]:
    """If most samples that show a direction run backwards, the option is at fault."""
    phased = [each for each in samples if each.spectrum.has_phases]
    directions = {e: time_sign(1 / e.spectrum.wavelength_nm, e.spectrum.values) for e in phased}
    backward = [each for each, sign in directions.items() if sign < 0]
    if sum(directions.values()) < 0:
        stated = options.time_of(backward[0].spectrum)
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


def _notes(samples: list[Sample], options: ImportOptions) -> list[str]:
    spectra = [each.spectrum for each in samples]
    notes = [f"Time was read as {options.time_of(each)}." for each in spectra if each.has_phases]
    notes += [note for each in spectra for note in each.notes]
    if samples[0].pixels is not None:
        rows = options.rows or "x in arrays, and as on screen in images"
        material = np.mean([each.pixels.mean() for each in samples if each.pixels is not None])
        notes.append(
            f"Maps were read with rows as {rows}; white or 1 is "
            f"{'etched' if options.etched else 'material'}, so {material:.1%} is material."
        )
    return list(dict.fromkeys(notes))


def _dataset(samples: list[Sample], options: ImportOptions) -> Dataset:
    names, maps = samples[0].listed.parameters, [e.pixels for e in samples if e.pixels is not None]
    return Dataset.of(
        {name: [each.listed.parameters[name] for each in samples] for name in names},
        [each.spectrum.wavelength_nm for each in samples],
        [each.spectrum.values for each in samples],
        maps=np.array(maps) if maps else None,
        periodic=options.periodic,
        powers=not samples[0].spectrum.has_phases,
        names=[each.listed.file for each in samples],
    )


def convention(text: str) -> str:
    """The time convention that a user states. The sign decides, whether before i or j."""
    plain = re.sub(r"[\s*^(){}\\·]", "", str(text).lower().replace("−", "-"))
    plain = {"physics": "-i", "engineering": "+j"}.get(plain, plain)
    if not (found := re.fullmatch(r"(?:exp|e)?([+-]?)[ij](?:(?:w|ω|omega)t)?", plain)):
        raise InputError(f"time: must be {ENGINEERING} or {PHYSICS}, or +jwt or -iwt, not {text!r}")
    return PHYSICS if found[1] == "-" else ENGINEERING
