"""A Monte Carlo over rough edges, their mean place, and the thickness.

Rough patterns have no mirrors, so they are solved with few plane waves. Each is compared with the
smooth pattern at that level, and the difference is added to the verified answer.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from inverse_design import progress
from inverse_design.fullwave.response import frequencies
from inverse_design.fullwave.solve import Poles, Solution, solve
from inverse_design.geometry.lattice import NO_SYMMETRY
from inverse_design.geometry.layout import Layout
from inverse_design.geometry.roughness import roughened
from inverse_design.parallel import Executor
from inverse_design.recipe.schema import MonteCarlo, Recipe
from inverse_design.recipe.targets import MIN_Q
from inverse_design.targets.fit import Spectrum
from inverse_design.targets.quantities import measured
from inverse_design.targets.verdict import Resonance, Verdict
from inverse_design.verify.rungs import same_modes
from inverse_design.verify.verification import Verification, solved_band, structure_of, verdicts_of

ORDERS = 221


@dataclass(frozen=True)
class Spread:
    """Of one target. The last three are None for a spectrum or a mask."""

    met: float  # the share of the samples
    wavelength_mean_nm: float | None
    wavelength_sigma_nm: float | None
    q_median: float | None


@dataclass(frozen=True)
class Yield:
    samples: int
    met: float  # the share that meets every target
    met_uncertainty: float  # its standard error
    targets: list[Spread]


@dataclass(frozen=True)
class _Sampler:
    recipe: Recipe
    spread: MonteCarlo
    layout: Layout
    thickness: float
    grid: Tensor  # the wavelengths at which S is wanted

    @torch.no_grad()
    def solution(self, sample: int | None) -> Solution:
        """Of the smooth pattern, without a sample's number."""
        spread, pattern, thickness = self.spread, self.layout.pattern, float(self.thickness)
        if sample is not None:
            random = np.random.default_rng([self.recipe.search.seed, sample])
            offset, more = random.normal(size=2) * (spread.edge_sigma_nm, spread.thickness_sigma_nm)
            pattern = roughened(
                self.layout, offset, spread.roughness_nm, spread.correlation_nm, random
            )
            thickness += more
        structure = structure_of(self.layout, thickness, self.recipe.device)
        structure = replace(structure, pattern=pattern, symmetry=NO_SYMMETRY)
        band = frequencies(solved_band(self.recipe, self.layout), self.layout.period)
        return solve(structure, band, ORDERS, 0.9 * MIN_Q)

    def __call__(self, sample: int) -> tuple[Poles, Tensor]:
        solution = self.solution(sample)
        return solution.poles, self.scattering(solution)

    def scattering(self, solution: Solution) -> Tensor:
        return solution.scattering(2 * math.pi * self.layout.period / self.grid)


def monte_carlo(
    recipe: Recipe, layout: Layout, thickness: float, verified: Verification, executor: Executor
) -> Yield | None:
    """If the recipe asks for one. With `edge_error_nm`, the outer patterns' tolerances count."""
    if not (spread := recipe.monte_carlo):
        return None
    sampler = _Sampler(
        recipe, spread, layout, thickness, torch.tensor(recipe.band.wavelength_nm).double()
    )
    smooth, exact = sampler.solution(None), verified.solution.poles
    same = same_modes(exact, smooth.poles)
    if verified.curves:  # the coarse spectrum is stretched, so that its lines lie on the true ones
        ratios = [
            float(exact.omega[own].real / smooth.poles.omega[n].real) for own, n in same.items()
        ]
        grid = torch.tensor(verified.curves[0].wavelength_nm) * float(np.median(ratios or [1]))
        sampler = replace(sampler, grid=grid.clamp(*solved_band(recipe, layout)))
    base = sampler.scattering(smooth)
    judged = recipe.off_edge if recipe.fabrication.edge_error_nm else recipe
    outcomes = []
    with progress.bar(f"Solving {spread.samples} rough patterns", spread.samples) as advance:
        for poles, scattering in executor.map(sampler, range(spread.samples)):
            lines = _lines(verified, smooth.poles, same, poles)
            curves = _curves(recipe, verified, base, scattering)
            outcomes.append(verdicts_of(judged, lines, curves))
            advance()
    met = float(np.mean([all(verdict.met for verdict in each) for each in outcomes]))
    likely = (met * len(outcomes) + 1) / (len(outcomes) + 2)  # never quite 0 or 1
    error = math.sqrt(likely * (1 - likely) / len(outcomes))
    return Yield(len(outcomes), met, error, list(map(_spread, zip(*outcomes, strict=True))))


def _lines(
    verified: Verification, smooth: Poles, same: dict[int, int], rough: Poles
) -> list[Resonance]:
    """The verified resonances, changed as their modes are by the roughness."""
    followed, lines = same_modes(smooth, rough), []
    for pole, line in zip(verified.poles, verified.resonances, strict=True):
        if (place := same.get(pole)) is not None and place in followed:
            old, new = smooth[torch.tensor(place)], rough[torch.tensor(followed[place])]
            changes = {
                "wavelength_nm": line.wavelength_nm * float(old.omega.real / new.omega.real),
                "q": line.q * float(new.q / old.q),
                "x_share": line.x_share + float(new.x_share - old.x_share),
            }
            lines.append(replace(line.taken_as_exact(), **changes))
    return lines


def _curves(
    recipe: Recipe, verified: Verification, smooth: Tensor, rough: Tensor
) -> list[Spectrum]:
    curves = []
    for target, curve in zip(recipe.target.curves, verified.curves, strict=True):
        old, new = (measured(target, s, torch.tensor(curve.wavelength_nm)) for s in (smooth, rough))
        curves.append(
            replace(curve.taken_as_exact(), values=curve.values + (new - old).numpy(force=True))
        )
    return curves


def _spread(verdicts: tuple[Verdict, ...]) -> Spread:
    met = float(np.mean([verdict.met for verdict in verdicts]))
    lines = [each.reached for each in verdicts if isinstance(each.reached, Resonance)]
    if not lines:
        return Spread(met, None, None, None)
    wavelengths, q = np.array([[line.wavelength_nm, line.q] for line in lines]).T
    return Spread(met, float(wavelengths.mean()), float(wavelengths.std()), float(np.median(q)))
