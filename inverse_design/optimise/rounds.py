"""What every search shares: polish candidates in turn, until one is verified as met."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import shapely

from inverse_design.analysis.verification import Verification
from inverse_design.geometry.device import Device
from inverse_design.geometry.lattice import Cell
from inverse_design.geometry.layout import Layout
from inverse_design.optimise.journal import Journal
from inverse_design.optimise.leader import Candidate, Drawing, Incumbent, Standing
from inverse_design.recipe.schema import Recipe
from inverse_design.runtime import progress
from inverse_design.runtime.errors import SolverError
from inverse_design.runtime.executor import Executor
from surrogate.model import Model

_CORRECTIONS, _FINISHES = 4, 6
_HOPELESS = 8.0  # tolerances by which a verified design may miss and still be worth correcting


@dataclass(frozen=True)
class Finished:
    """A verified design, as plain values."""

    period: int
    thickness: float
    material: str  # well-known binary, in hexadecimal
    met: bool
    strain: float
    period_y: int = 0  # counts only where the lattice leaves it free

    def layout(self, device: Device) -> Layout:
        cell = Cell.of(device, self.period, self.period_y).on_grid()
        return Layout(cell, shapely.from_wkb(self.material))

    @property
    def rank(self) -> tuple[bool, float]:
        return not self.met, self.strain


@dataclass
class Counts:
    """Of designs that were scored."""

    surrogate: int = 0
    solver: int = 0


@dataclass(frozen=True)
class Polished:
    name: str
    point: Any  # as the journal holds it
    squares: float
    promising: bool


# Work that can be sent to another process: from its generator, its argument, and counts to add to.
Work = Callable[[np.random.Generator, Any, Counts], Any]


@contextmanager
def dropped_on_failure() -> Iterator[None]:
    """Around the work on one candidate, which the search can do without."""
    try:
        yield
    except SolverError as error:
        progress.say(f"  dropped a candidate, as its solve failed: {error}")


class Search(ABC):
    def __init__(
        self,
        recipe: Recipe,
        model: Model,
        verify: Callable[[Layout, float], Verification],
        journal: Journal,
        executor: Executor,
    ) -> None:
        self._recipe, self._model, self._verify, self._journal = recipe, model, verify, journal
        self._executor, self.counts, self.leader = executor, Counts(), Incumbent()

    @abstractmethod
    def _polished(self) -> Iterator[Polished]:
        """Those that the solver could polish. The work is done as they are asked for."""

    @abstractmethod
    def _attempts(self, random: np.random.Generator, point: Any) -> Iterator[Finished]:
        """The point on the 1 nm grid, then each correction of it."""

    @abstractmethod
    def _drawn(self, point: Any) -> Drawing | None:
        """The point on the 1 nm grid, without the solver's help."""

    def best_design(self) -> Finished:
        """The first that is verified to meet every target or, failing that, the nearest.

        Raises SolverError if the solver failed on every candidate.
        """
        others: list[Polished] = []
        finished: list[Finished] = []
        for each in self._polished():
            if not each.promising:
                others.append(each)
            elif design := self._finished(each):
                finished.append(design)
                if design.met or len(finished) == _FINISHES:
                    break
        if finished:
            return min(finished, key=lambda each: each.rank)
        for each in sorted(others, key=lambda each: each.squares)[:_FINISHES]:
            if design := self._finished(each):
                return design
        self._journal.clear()  # or the same command would only repeat the recorded failures
        raise SolverError(
            "not one candidate of the search could be solved and verified. "
            "Try another seed, or a slightly different period, thickness or band"
        )

    def _finished(self, polished: Polished) -> Finished | None:
        def finish(random: np.random.Generator) -> dict[str, Any] | None:
            attempts: list[Finished] = []
            with dropped_on_failure():
                for each in self._attempts(random, polished.point):
                    stuck = any(each.strain >= earlier.strain > 1.5 for earlier in attempts)
                    attempts.append(each)
                    hopeless = each.strain > _HOPELESS or stuck
                    if each.met or hopeless or len(attempts) == _CORRECTIONS:
                        break
            return asdict(min(attempts, key=lambda each: each.rank)) if attempts else None

        if not (fields := self._step(f"{polished.name} on the grid", finish)):
            return None
        self._offer_finished(finished := Finished(**fields))
        return finished

    def _verified(self, layout: Layout, thickness: float) -> tuple[Finished, Verification]:
        self.leader.offer(Candidate(Standing.ON_GRID, 0, lambda: (layout, thickness)))
        verified = self._verify(layout, thickness)
        self.counts.solver += verified.solves
        strain = max(verdict.strain for verdict in verified.verdicts)
        shape = layout.material.wkb_hex
        finished = Finished(
            layout.period, thickness, shape, verified.met, strain, round(layout.cell.y)
        )
        self._offer_finished(finished, verified)
        return finished, verified

    def _offer(self, standing: Standing, miss: float, point: Any) -> None:
        self.leader.offer(Candidate(standing, miss, functools.partial(self._drawn, point)))

    def _offer_finished(self, finished: Finished, verified: Verification | None = None) -> None:
        standing = Standing.MET if finished.met else Standing.MISSED
        drawing = finished.layout(self._recipe.device), finished.thickness
        self.leader.offer(Candidate(standing, finished.strain, lambda: drawing, verified))

    def _step(self, name: str, work: Callable[..., Any], *arguments: Any) -> Any:
        """Through the journal, which keeps the counts too."""

        def counted(random: np.random.Generator) -> list[Any]:
            return [work(random, *arguments), self.counts.surrogate, self.counts.solver]

        answer, self.counts.surrogate, self.counts.solver = self._journal.step(name, counted)
        return answer

    def _steps(self, work: Work, arguments: dict[str, Any], executor: Executor) -> Iterator[Any]:
        """Named steps, as many at once as there are workers. One counts only once it is asked for,
        so nothing depends on that number. A step whose solve fails answers None."""
        names = list(arguments)
        ready: dict[str, tuple[Any, Counts]] = {}
        for place, name in enumerate(names):
            if name not in self._journal.answers and name not in ready:
                some = names[place : place + executor.width]
                tasks = [(self._journal.random(each), arguments[each]) for each in some]
                ready.update(
                    zip(
                        some, list(executor.map(functools.partial(_done, work), tasks)), strict=True
                    )
                )
            yield self._step(name, lambda _, name: self._counted(*ready[name]), name)

    def _shared(
        self, work: Work, random: np.random.Generator, arguments: Sequence[Any]
    ) -> list[Any]:
        """The parts of one step."""
        tasks = zip(random.spawn(len(arguments)), arguments, strict=True)
        done = self._executor.map(functools.partial(_done, work), list(tasks))
        return [self._counted(*each) for each in done]

    def _counted(self, answer: Any, counts: Counts) -> Any:
        self.counts.surrogate += counts.surrogate
        self.counts.solver += counts.solver
        return answer


def _done(work: Work, task: tuple[np.random.Generator, Any]) -> tuple[Any, Counts]:
    answer, counts = None, Counts()
    with dropped_on_failure():
        answer = work(*task, counts)
    return answer, counts
