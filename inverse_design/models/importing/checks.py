"""Finds the samples that must not be averaged in: active ones, and those unlike the others."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from inverse_design.models.importing.manifest import Listed
from inverse_design.models.importing.spectrum import SParameters

_CALIBRATION = 0.02  # by which an instrument may read an amplitude too high
_SPREADS, _MOST_NOISE = 8, 0.04  # noise only ever raises the largest singular value
_LEAST_OVERLAP = 0.5  # of the narrower of two bands
_ROUNDING = 1e-3
LIGHT = 299_792_458  # in nanometres times gigahertz
LONGEST_NM = 1e5  # past which people count frequencies


@dataclass(frozen=True, eq=False)
class Sample:
    listed: Listed
    spectrum: SParameters
    pixels: np.ndarray | None


Faults = Iterator[tuple[Sample, str]]


def require_passive(spectrum: SParameters) -> None:
    """Without phases, or without some entries, only the sums of the powers can tell."""
    if spectrum.has_phases and not np.isnan(spectrum.values).any():
        gain = np.linalg.norm(spectrum.values, 2, axis=(1, 2))
    else:
        powers = np.nan_to_num(spectrum.as_powers().values).clip(0)
        gain = np.maximum(powers.sum(1), powers.sum(2)).max(1) ** 0.5
    # The median size of a second difference is 1.65 times the spread of white noise.
    noise = np.median(np.abs(np.diff(gain, 2))) / 1.65 if len(gain) > 10 else 0
    if not gain.max() <= 1 + _CALIBRATION + _SPREADS * min(noise, _MOST_NOISE):
        at = band_in_words(spectrum.wavelength_nm[gain.argmax()])
        raise ValueError(
            f"it is active: it has gain, giving out up to {gain.max() ** 2:.3g} times the power "
            f"that it takes in (at {at}), which no passive model fits"
        )


def band_in_words(*wavelengths_nm: float) -> str:
    in_nm = min(wavelengths_nm) < LONGEST_NM
    ends = sorted(each if in_nm else LIGHT / each for each in wavelengths_nm)
    return " to ".join(f"{each:.6g}" for each in ends) + (" nm" if in_nm else " GHz")


def _minority(trait: Callable[[SParameters], str | None]) -> Callable[[list[Sample]], Faults]:
    def check(samples: list[Sample]) -> Faults:
        traits = {each: own for each in samples if (own := trait(each.spectrum))}
        for usual, count in Counter(traits.values()).most_common(1):
            for sample, own in traits.items():
                if own != usual:
                    yield sample, f"it has {own}, but {count} of the samples have {usual}"

    return check


def _reference(spectrum: SParameters) -> str | None:
    if not spectrum.ohms:
        return None
    ohms = [f"{each if each.imag else each.real:.4g}" for each in spectrum.ohms]
    return f"a reference impedance of {', '.join(ohms if len(set(ohms)) > 1 else ohms[:1])} ohms"


def _other_bands(samples: list[Sample]) -> Faults:
    bands = {each: each.spectrum.wavelength_nm[[-1, 0]] for each in samples}
    usual = [statistics.median_low(band[end] for band in bands.values()) for end in (0, 1)]
    for sample, own in bands.items():
        overlap = min(own[1], usual[1]) - max(own[0], usual[0])
        if overlap < _LEAST_OVERLAP * min(np.ptp(own), np.ptp(usual)):
            mine, theirs = band_in_words(*own), band_in_words(*usual)
            yield sample, f"its band, {mine}, hardly overlaps the others', {theirs}"


def _contradictions(samples: list[Sample]) -> Faults:
    for group in by_design(samples):
        if not all(_alike(group[0].spectrum, each.spectrum) for each in group[1:]):
            for each in group:
                other = group[each is group[0]].listed
                yield each, f"its design is also that of {other}, but their spectra differ"


def by_design(samples: list[Sample]) -> list[list[Sample]]:
    """Grouped by their parameters and maps. If there are none, each is a design of its own."""
    groups: dict[object, list[Sample]] = defaultdict(list)
    for each in samples:
        pixels = [] if each.pixels is None else [each.pixels.tobytes()]
        groups[(*each.listed.parameters.values(), *pixels) or each].append(each)
    return list(groups.values())


def _alike(one: SParameters, other: SParameters) -> bool:
    return (
        one.values.shape == other.values.shape
        and np.allclose(one.wavelength_nm, other.wavelength_nm)
        and np.allclose(one.values, other.values, atol=_ROUNDING, equal_nan=True)
    )


# Each sees the samples that those before it have left.
COMPARISONS = (
    _minority(lambda each: f"{each.ports} port" + "s" * (each.ports > 1)),
    _minority(lambda each: "phases" if each.has_phases else "powers alone (see --powers)"),
    _minority(_reference),
    _other_bands,
    _contradictions,
)
