"""How a verified design answers errors of fabrication, to first order."""

import math
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch

from inverse_design.fullwave.solve import Solution
from inverse_design.geometry.layout import Layout
from inverse_design.recipe.schema import Recipe
from inverse_design.recipe.targets import MAX_Q, CurveTarget, ResonanceTarget, Target
from inverse_design.targets.fit import Spectrum, judge_curve
from inverse_design.targets.quantities import measured
from inverse_design.targets.verdict import Resonance, judge
from inverse_design.verify.verification import Verification

_EDGE_NM, _THICKNESS_NM, _INDEX = 1e-3, 1e-3, 1e-6  # the steps that are differenced
_ERRORS_NM = np.linspace(0, 30, 3001).round(2).tolist()  # the edge errors that are tried


@dataclass(frozen=True)
class Sensitivity:
    """Of one resonance. Shifts are in nanometres of wavelength."""

    shift_per_edge_nm: float  # as the material grows at every edge
    q_change_per_edge_nm: float  # relative
    shift_per_thickness_nm: float
    shift_per_cover_index: float  # of the superstrate, and of the fill if that is the same
    tolerable_edge_error_nm: float
    estimated_shift_per_sidewall_degree: float  # as the material widens downwards from its top
    estimated_array_um: float  # along a side


@dataclass(frozen=True)
class Tolerances:
    resonances: list[Sensitivity]
    edge_error_nm: float | None  # within which every target stays met; None without targets


@torch.no_grad()
def tolerances(
    recipe: Recipe, layout: Layout, thickness: float, verified: Verification
) -> Tolerances:
    solution, device = verified.solution, recipe.device
    structure = solution.structure
    grown = solution.varied(replace(structure, pattern=layout.eroded(-_EDGE_NM)))
    thicker = replace(structure, thickness=structure.thickness + _THICKNESS_NM / layout.period)
    wet_holes = device.fill == device.superstrate
    stack = replace(structure.stack, cover_shifts=(_INDEX, _INDEX * wet_holes))
    poles = torch.tensor(verified.poles, dtype=torch.long)

    def slopes(other: Solution, step: float) -> list[complex]:
        """Of log λ, and as the imaginary part of log Q."""
        own, new = solution.poles[poles], other.poles[poles]
        return (
            torch.complex(own.omega.real / new.omega.real - 1, new.q / own.q - 1) / step
        ).tolist()

    lines = zip(
        verified.resonances,
        slopes(grown, _EDGE_NM),
        slopes(solution.varied(thicker), _THICKNESS_NM),
        slopes(solution.varied(replace(structure, stack=stack)), _INDEX),
        strict=True,
    )
    wanted = {id(verdict.reached): verdict.wanted for verdict in verified.verdicts}
    index, found, limits = max(device.material.n, device.fill.n), [], []
    for line, by_edge, by_thickness, by_cover in lines:
        at, target = line.wavelength_nm, wanted.get(id(line))
        tolerable = _tolerable(line, by_edge, target)
        limits += [tolerable] * bool(target)
        found.append(
            Sensitivity(
                at * by_edge.real,
                by_edge.imag,
                at * by_thickness.real,
                at * by_cover.real,
                tolerable,
                at * by_edge.real * thickness / 2 * math.tan(math.radians(1)),
                # Twice as far as light goes in the layer during the mode's lifetime.
                line.q * at / (math.pi * index) / 1000,
            )
        )
    for curve, spectrum in zip(recipe.target.curves, verified.curves, strict=True):
        limits.append(_tolerable_for_curve(recipe, curve, spectrum, grown, layout.period))
    limits += [0.0 for verdict in verified.verdicts if not verdict.reached]
    return Tolerances(found, min(limits, default=None))


def _tolerable(line: Resonance, by_edge: complex, target: Target | None) -> float:
    """A line that no target wants is held to the usual tolerances, around where it is."""
    if not isinstance(target, ResonanceTarget):
        q = min(line.q, MAX_Q)
        target = ResonanceTarget(wavelength_nm=line.wavelength_nm, q=q, min_contrast=0)
        line = replace(line.taken_as_exact(), q=q)

    def holds(error: float) -> bool:
        moved = replace(
            line,
            wavelength_nm=line.wavelength_nm * (1 + error * by_edge.real),
            q=line.q * max(1 + error * by_edge.imag, 1e-9),
        )
        return judge([target], [moved])[0].met

    return _largest(holds)


def _tolerable_for_curve(
    recipe: Recipe, target: CurveTarget, spectrum: Spectrum, grown: Solution, period: int
) -> float:
    grid = torch.tensor(spectrum.wavelength_nm)
    values = measured(target, grown.scattering(2 * math.pi * period / grid), grid).numpy(force=True)

    def holds(error: float) -> bool:
        moved = spectrum.values + (values - spectrum.values) * error / _EDGE_NM
        return judge_curve(target, recipe.band.wavelength_nm, replace(spectrum, values=moved)).met

    return _largest(holds)


def _largest(holds: Callable[[float], bool]) -> float:
    """The largest edge error that holds both ways."""
    broken = bisect_left(_ERRORS_NM, True, key=lambda error: not (holds(error) and holds(-error)))
    return _ERRORS_NM[max(broken - 1, 0)]
