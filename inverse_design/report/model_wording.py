"""Data sets and scores in words."""

import math

from inverse_design.models.importing.checks import band_in_words
from surrogate.dataset import Dataset
from surrogate.domain import Domain, Interval
from surrogate.evaluation import Errors
from surrogate.network import Architecture


def band(omega: Interval, domain: Domain) -> str:
    long, short = (2 * math.pi * (domain.unit_nm or 1) / each for each in omega)
    return band_in_words(short, long) if domain.unit_nm else f"{short:.4g} to {long:.4g} periods"


def contents(data: Dataset) -> list[str]:
    domain, counts = data.description.domain, (data.known.any(-1) & (data.omega.imag == 0)).sum(1)
    points = " to ".join(map(str, sorted({int(counts.min()), int(counts.max())})))
    kind = "powers |S|^2 alone" if data.description.powers else "complex S"
    lines = [
        f"{counted(len(data), 'sample')} with {counted(data.ports, 'port')}: {kind}, "
        f"at {points} points each, from {band(domain.omega, domain)}."
    ]
    if ranges := [
        f"{name} {low:.6g}" + f" to {high:.6g}" * (low < high)
        for name, (low, high) in domain.parameters.items()
    ]:
        lines.append(f"Parameters: {', '.join(ranges)}.")
    if side := data.maps.shape[-1]:
        lines.append(f"Maps: {side} x {side} pixels{', periodic' * (domain.lattice != 'none')}.")
    return lines


def choices(chosen: Architecture) -> str:
    channels = f" in each of {len(chosen.channels)} channels" * (len(chosen.channels) > 1)
    loss, delays = "no " * (not chosen.lossy) + "loss", "no " * (not chosen.delays) + "port delays"
    return f"The model has {counted(chosen.modes, 'mode')}{channels}, {loss}, and {delays}."


def score(errors: Errors, samples: str) -> list[str]:
    mse, what = errors.scattering_mse, "|S|^2" if errors.of_powers else "S"
    lines = [f"On {samples}, the mean squared error of {what} is {mse:.3g} (rms {mse**0.5:.3g})."]
    if errors.median_frequency is not None and errors.median_q is not None:
        lines.append(
            f"The median pole is off by {errors.median_frequency:.3%} in wavelength, "
            f"and by {errors.median_q:.1%} in Q."
        )
    return lines


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" + "s" * (count != 1)
