"""The general model against converged solves, in stacks that training never saw, and on the designs
on which searches ended. Each spectrum has 200 points, and every time is that of one core."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from benchmarks import guidance, targets
from benchmarks.converged import LEAST_Q, Reference, grid, mirrors, unseen
from benchmarks.markdown import Row, duration, print_table
from inverse_design.geometry.designs import Design
from inverse_design.models.general.fitting import Case
from inverse_design.models.general.plan import Plan
from inverse_design.models.general.poles import poles_of
from inverse_design.models.general.reduction import Reduced
from inverse_design.models.general.stack import Stack, Window
from inverse_design.recipe.schema import Recipe
from inverse_design.runtime.executor import Executor
from surrogate.general import GeneralModel
from surrogate.model import GENERAL

UNSEEN, BATCH = range(300, 600), 32  # the earlier numbers are for choosing among models
LADDER, LINE_LADDER = (57, 121, 221), (11, 21, 41)
_QS = LEAST_Q, 1e4  # of the poles that are compared
_NEAR = 0.01  # a pole that is further from every other, relatively, is missed or false


@dataclass(frozen=True)
class Score:
    group: str
    error: float
    bare: float  # without the network
    estimate: float
    seconds: float  # for each design of a batch
    poles: np.ndarray  # for each true one, the relative errors of its wavelength and of its Q
    false_poles: int
    ladder: np.ndarray  # the solver's error and seconds, with ever more plane waves

    @staticmethod
    @torch.no_grad()
    def of(reference: Reference) -> "Score":
        case, network = reference.case, GeneralModel.load(GENERAL).network
        lines, omega = case.structure.lattice.lines, grid(case)
        plan = Plan.of(stack := case.stack((80, 0) if lines else (25, 40)))
        reduced, bare = (Reduced.of(stack, plan, e) for e in (network, GeneralModel.new().network))
        error, bare_error = (
            reference.error(e.scattering(omega[None]).values[0]) for e in (reduced, bare)
        )
        batch, rows = Stack.joined([stack] * BATCH), omega.expand(BATCH, -1)
        _, seconds = _timed(lambda: Reduced.of(batch, plan, network).scattering(rows).values)
        ladder = []
        for orders in LINE_LADDER if lines else LADDER:
            values, spent = _timed(lambda: case.solved(orders).scattering(omega))  # noqa: B023
            ladder.append((reference.error(values), spent))

        found = poles_of(reduced).omega[0]
        true, own = (_compared(each, case) for each in (reference.poles, found))
        nearest = found[(found - true[:, None]).abs().argmin(1)]
        errors = [nearest.real / true.real, _q(nearest) / _q(true)]
        apart = (reference.poles - own[:, None]).abs() > _NEAR * own.real[:, None]
        names = "No mirror", "One mirror", "Two mirrors"
        return Score(
            "Lines"
            if lines
            else names[mirrors(case)]
            if case.direction.is_normal
            else "At an angle",
            error,
            bare_error,
            float(reduced.error(omega[None]).mean()),
            seconds / BATCH,
            (torch.stack(errors, 1) - 1).abs().numpy(),
            int(apart.all(1).sum()),
            np.array(ladder),
        )


def ended_on(recipe: Recipe, design: Design) -> Case:
    window = Window(*recipe.band.wavelength_nm)
    return Case(design.structure(recipe.device), window, recipe.light.principal)


def _unseen(number: int) -> Score:
    return Score.of(unseen(number))


def _searched(number: int) -> Score:
    _, design = guidance.search(recipe := targets.random_recipe(number), guidance.GENERAL, 60)
    return Score.of(Reference.of(ended_on(recipe, design)))


def _timed(work: Callable[[], Tensor]) -> tuple[Tensor, float]:
    started = time.process_time()
    return work(), time.process_time() - started


def _q(poles: Tensor) -> Tensor:
    return poles.real / (-2 * poles.imag)


def _compared(poles: Tensor, case: Case) -> Tensor:
    """A pole at the very end of a range may fall on either side of it, and is left out."""
    (low, high), q = case.band, _q(poles)
    inside = (poles.real > 1.005 * low) & (poles.real < high / 1.005)
    return poles[inside & (q > 1.2 * _QS[0]) & (q < _QS[1])]


def _groups(scores: Sequence[Score]) -> Iterator[tuple[str, list[Score]]]:
    yield "All", list(scores)
    for name in sorted({each.group for each in scores}):
        yield name, [each for each in scores if each.group == name]


def _errors(name: str, scores: list[Score]) -> Row:
    own, bare = (np.sort([getattr(each, key) for each in scores]) for key in ("error", "bare"))
    worst = own[-max(len(own) // 10, 1) :].mean()
    figures = own.mean(), np.median(own), worst, bare.mean(), np.median(bare)
    return f"{name} ({len(scores)})", *(f"{each:.1e}" for each in figures)


def _speed(name: str, scores: list[Score]) -> Row:
    """The solver's time at the same mean error lies between two rungs, on logarithmic axes."""
    errors, times = np.mean([each.ladder for each in scores], 0).T
    error, own = (np.mean([getattr(each, key) for each in scores]) for key in ("error", "seconds"))
    equal = np.exp(np.interp(-np.log(error), -np.log(errors), np.log(times)))
    rungs = (f"{e:.1e} in {duration(t)}" for e, t in zip(errors, times, strict=True))
    return name, f"{error:.1e} in {duration(own)}", *rungs, duration(equal), f"{equal / own:.1f}"


def report(title: str, scores: Sequence[Score]) -> None:
    heads = "Cases", "Mean", "Median", "Worst tenth", "Bare: mean", "Bare: median"
    print_table(f"{title}: the squared error of S.", heads, (_errors(*e) for e in _groups(scores)))
    heads = "Cases", "Model", *map(str, LADDER), "Solver at equal error", "Times faster"
    print_table(
        "Beside the solver, by its plane waves.", heads, (_speed(*e) for e in _groups(scores))
    )
    poles = np.concatenate([each.poles for each in scores])
    (wavelength, q), (most_wavelength, most_q) = np.quantile(poles, [0.5, 0.9], 0)
    errors, estimates = np.log([(each.error, each.estimate) for each in scores]).T
    print(
        f"\nOf {len(poles)} poles, the median is off by {wavelength:.3%} in wavelength and {q:.1%} "
        f"in Q, and nine in ten by less than {most_wavelength:.3%} and {most_q:.1%}. "
        f"{(poles[:, 0] > _NEAR).sum()} are missed, and {sum(e.false_poles for e in scores)} "
        f"are false. The estimate of the error has a mean of {np.exp(estimates).mean():.1e}. Its "
        f"logarithm has a correlation of {np.corrcoef(errors, estimates)[0, 1]:.2f} with the "
        "error's."
    )


def main() -> None:
    report("Unseen stacks", list(Executor().map(_unseen, UNSEEN)))
    report("Where searches ended", list(Executor().map(_searched, range(40))))
