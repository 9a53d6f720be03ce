"""One solve with a number of plane waves, and what is kept of it to compare with the next."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

import scipy.optimize
import torch
from torch import Tensor

from inverse_design.analysis.spectra import (
    POINTS_PER_LINE,
    Sampled,
    s_matrix_of,
)
from inverse_design.geometry.structure import Structure
from inverse_design.objectives.poles import contrast
from inverse_design.objectives.target import MIN_Q, Wavelengths
from inverse_design.objectives.targets import Targets
from inverse_design.physics.light import NORMAL, Direction
from inverse_design.physics.response import Response, frequencies
from inverse_design.physics.scattering import Poles, SMatrix
from inverse_design.solver.batch import respond
from inverse_design.solver.solve import Solution, solve

_BROADENING = 0.01  # Im ω / ω
_UNLIKE = 1.5  # the cost past which two poles are not the same mode
_STEP, _STEPS_PER_FRINGE = 0.01, 4  # a spectrum's first grid: relative, and in a thick stack
_SEEN_Q = 15.0  # a broader line shows on that grid, without its pole


@dataclass(frozen=True)
class Truncation:
    """What is kept of one solve."""

    orders: int
    poles: Poles
    figures: Tensor  # (poles, 6): log λ, log Q, x share, top share, contrast, log sensitivity
    radiated: Tensor  # (poles,): the share of the loss that leaves through the ports
    misfits: Tensor  # (poles, 2): of n and k
    misfit: float  # the worst in the band
    sampled: Sampled
    broadened: Tensor  # every power across the band, above the real axis
    probes: frozenset[str]  # what the targets ask of `Response.probed`
    inside: dict[str, Sampled]  # those of them that are intensities
    solved: Solution | None  # it takes far more memory than the rest

    @staticmethod
    def of(
        structure: Structure,
        band: Wavelengths,
        orders: int,
        direction: Direction = NORMAL,
        only_spectrum: bool = False,
        targets: Targets | None = None,
    ) -> "Truncation":
        """With the probes and the broad poles that any `targets` need."""
        targets = Targets() if targets is None else targets
        omega, probes = frequencies(band, structure.period_nm), targets.probes
        asked = structure, omega, orders, _SEEN_Q if only_spectrum else 0.9 * MIN_Q
        solution = solve(*asked, direction=direction, needed_q=targets.needed_q)
        response, poles = respond([solution]), solution.poles
        step = band[0] * min(_STEP, _fringe(structure, omega) / _STEPS_PER_FRINGE)
        sampled = Sampled.of(response, band, step, thresholds_nm(solution))

        def at_frequencies(omega: Tensor) -> SMatrix:
            return sampled.at(2 * math.pi * structure.period_nm / omega[0])[None]

        count, drawn = len(poles.omega), replace(response, at_frequencies=at_frequencies)
        swing = contrast(drawn, torch.arange(max(count, 1))[None], band, POINTS_PER_LINE)
        wavelength, swing = response.wavelength_nm[0, :count], swing[0, :count]
        figures = [wavelength.log(), poles.q.log(), poles.x_share, poles.top_share, swing]
        shifts = response.cover_shifts()[0, :count] if "cover" in probes else 1 / poles.q
        figures.append((poles.q * shifts).clamp(min=1e-12).log())
        grid = sampled.wavelength_nm
        inside = {
            e: Sampled(grid, s_matrix_of(response.probed(e), grid)) for e in probes - {"cover"}
        }
        across = torch.linspace(*band, _broad_points(band), dtype=torch.float64)
        return Truncation(
            orders,
            poles,
            torch.stack(figures, 1),
            solution.radiated,
            solution.misfit(poles.omega.real),
            float(solution.misfit(torch.linspace(*omega, 41, dtype=torch.float64)).max()),
            sampled.compact() if only_spectrum else sampled,
            every_power(s_matrix_of(response, across / (1 + 1j * _BROADENING))),
            probes,
            inside,
            None if only_spectrum else solution,
        )

    @property
    def solution(self) -> Solution:
        assert self.solved, "it has been freed"
        return self.solved

    @cached_property
    def response(self) -> Response:
        return respond([self.solution])

    def samples(self, probe: str | None) -> Sampled:
        return self.inside[probe] if probe else self.sampled

    def freed(self) -> "Truncation":
        return replace(self, solved=None)

    def figures_of(self, poles: Poles) -> Tensor:
        """Those of its own poles that are the same modes; NaN where it has none."""
        figures = torch.full((len(poles.omega), 6), math.nan, dtype=torch.float64)
        for place, own in same_modes(poles, self.poles).items():
            figures[place] = self.figures[own]
        return figures


@dataclass(frozen=True)
class Rays:
    """Solves one structure for its spectra alone. Rays that are mirror images share a solve."""

    structure: Structure
    targets: Targets | None = None
    _known: dict[tuple[Wavelengths, int, Direction], Truncation] = field(default_factory=dict)

    def truncation(self, band: Wavelengths, orders: int, direction: Direction) -> Truncation:
        symmetry, (x, y) = self.structure.symmetry, direction.sines
        flips = symmetry.mirror_x and x < 0, symmetry.mirror_y and y < 0
        image = direction
        if not direction.is_normal:
            azimuth = math.degrees(math.atan2(-y if flips[1] else y, -x if flips[0] else x))
            image = Direction(round(abs(direction.polar_deg), 9), round(azimuth, 9), direction.side)
        if (key := (band, orders, image)) not in self._known:
            self._known[key] = Truncation.of(
                self.structure, band, orders, image, True, self.targets
            )
        if not any(flips):
            return self._known[key]

        def mirrored(sampled: Sampled) -> Sampled:
            return replace(sampled, matrix=sampled.matrix.mirrored(*flips, direction))

        known = self._known[key]
        inside = {probe: mirrored(each) for probe, each in known.inside.items()}
        return replace(known, sampled=mirrored(known.sampled), inside=inside)


def thresholds_nm(solution: Solution) -> list[float]:
    """Where an order starts to propagate."""
    period = solution.structure.period_nm
    return [2 * math.pi * period / complex(each).real for each in solution.thresholds]


def _fringe(structure: Structure, band: tuple[float, float]) -> float:
    """The relative distance between the closest fringes that the stack can have."""
    index = max(each.middle.real for each in structure.over(band).all)
    return math.pi / (index * band[1] * sum(layer.height for layer in structure.layers))


def _broad_points(band: Wavelengths) -> int:
    return min(math.ceil(math.log(band[1] / band[0]) / _BROADENING) + 2, 200)


def same_modes(poles: Poles, others: Poles) -> dict[int, int]:
    """For each pole that has one, the other with the likest field."""
    overlap = poles.signature.conj() @ others.signature.T
    shift = (poles.omega.real[:, None] / others.omega.real).log().abs()
    cost = 1 - overlap.abs() ** 2 + 20 * shift + 0.05 * (poles.q[:, None] / others.q).log().abs()
    pairs = zip(
        *scipy.optimize.linear_sum_assignment(cost.clamp(max=_UNLIKE).numpy(force=True)),
        strict=True,
    )
    return {int(own): int(other) for own, other in pairs if cost[own, other] < _UNLIKE}


def every_power(matrix: SMatrix) -> Tensor:
    """Of each outgoing order, on a last axis: for x and y, and for s and p where those differ."""
    lights = "xysp" if matrix.direction.azimuth_deg % 90 else "xy"
    waves = torch.cat([matrix.waves("absorption", light) for light in lights], -1)
    return waves.abs().square().unflatten(-1, (-1, 2)).sum(-1)
