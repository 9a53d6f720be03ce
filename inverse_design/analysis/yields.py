"""A Monte Carlo over rough edges, their mean place, and the thickness."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch

from inverse_design.analysis.convergence import Truncation
from inverse_design.analysis.problem import MonteCarlo, Problem
from inverse_design.analysis.variants import Baseline
from inverse_design.analysis.verification import Verification, structure_of
from inverse_design.geometry.lattice import NO_SYMMETRY
from inverse_design.geometry.layout import Layout, roughen
from inverse_design.geometry.structure import Structure
from inverse_design.objectives.verdict import Cause, Check, Verdict
from inverse_design.runtime import progress
from inverse_design.runtime.errors import SolverError
from inverse_design.runtime.executor import Executor

ORDERS = 221  # rough patterns have no mirrors, and there are many of them


@dataclass(frozen=True)
class Spread:
    """How one target fares. The last three are None unless it is about a resonance."""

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
    problem: Problem
    spread: MonteCarlo
    seed: int
    layout: Layout
    thickness: float
    baseline: Baseline

    @torch.no_grad()
    def __call__(self, sample: int) -> list[Verdict]:
        problem, spread = self.problem, self.spread
        random = np.random.default_rng([self.seed, sample])
        offset, more = random.normal(size=2) * (spread.edge_sigma_nm, spread.thickness_sigma_nm)
        pattern = roughen(self.layout, offset, spread.roughness_nm, spread.correlation_nm, random)
        structure = _without_mirrors(problem, self.layout, self.thickness + more)
        try:
            rough = self.baseline.variant(structure.with_layer(pattern=pattern))
        except SolverError as error:
            failed = Check(Cause.NOT_VERIFIED, math.inf, str(error))
            return [Verdict(each, None, (failed,)) for each in problem.target.all]
        return problem.target.verdicts(rough.observation, problem.band.wavelength_nm)


def _without_mirrors(problem: Problem, layout: Layout, thickness: float) -> Structure:
    return replace(structure_of(layout, thickness, problem.device), symmetry=NO_SYMMETRY)


@torch.no_grad()
def monte_carlo(
    problem: Problem,
    spread: MonteCarlo,
    seed: int,
    layout: Layout,
    thickness: float,
    verified: Verification,
    executor: Executor,
) -> Yield | None:
    """The yield, if the design is verified. With `edge_error_nm`, the outer patterns' tolerances
    count."""
    if verified.failure:
        return None
    band = verified.convergence.solved_band
    try:
        smooth = Truncation.of(_without_mirrors(problem, layout, thickness), band, ORDERS)
    except SolverError as failure:
        progress.say(f"The yield is left out, because {failure}.")
        return None
    judged = problem.off_edge if problem.fabrication.edge_error_nm else problem
    baseline = Baseline.of(verified, smooth, judged.target.curves)
    sampler, outcomes = _Sampler(judged, spread, seed, layout, thickness, baseline), []
    with progress.bar(f"Solving {spread.samples} rough patterns", spread.samples) as advance:
        for verdicts in executor.map(sampler, range(spread.samples)):
            outcomes.append(verdicts)
            advance()
    met = float(np.mean([all(verdict.met for verdict in each) for each in outcomes]))
    likely = (met * len(outcomes) + 1) / (len(outcomes) + 2)  # never quite 0 or 1
    error = math.sqrt(likely * (1 - likely) / len(outcomes))
    return Yield(len(outcomes), met, error, list(map(_spread, zip(*outcomes, strict=True))))


def _spread(verdicts: tuple[Verdict, ...]) -> Spread:
    met = float(np.mean([verdict.met for verdict in verdicts]))
    lines = [each.line for each in verdicts if each.line]
    if not lines:
        return Spread(met, None, None, None)
    wavelengths, q = np.array([[line.wavelength_nm, line.q] for line in lines]).T
    return Spread(met, float(wavelengths.mean()), float(wavelengths.std()), float(np.median(q)))
