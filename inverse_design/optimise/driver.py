"""The search: explore in rounds, polish the finds, and finish the best until one is met.

    surrogate: thousands of designs -> solver: rank a few, and polish them -> polygons on the grid
    -> verification, whose solve corrects the next attempt

The driver owns the order, the state, the workers and what happens when a solve fails. A `Strategy`
supplies each stage for one kind of design.
"""

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from inverse_design.analysis.verification import Verification
from inverse_design.geometry.designs import Design
from inverse_design.optimise.outlook import Clock, figure_of
from inverse_design.optimise.state import (
    Answer,
    Counts,
    Finished,
    Journal,
    Polished,
)
from inverse_design.optimise.strategy import Round, Strategy, attempt, drop_on_failure
from inverse_design.runtime import progress
from inverse_design.runtime.errors import SolverError
from inverse_design.runtime.executor import Executor

_CORRECTIONS, _FINISHES, _MOST_SETTLED = 4, 6, 10
_HOPELESS = 8.0  # tolerances by which a verified design may miss and still be worth correcting
_FINALISTS_WHEN_OPEN = 3
# So many seconds and such a share of the time are kept for finishing, up to a larger share.
_RESERVE, _RESERVED_SHARE, _MOST_RESERVED = 60.0, 0.15, 0.5


class Standing(IntEnum):
    """A design that has come farther is the better one."""

    MET, MISSED, ON_GRID, SETTLED, POLISHED, FOUND = range(6)


class Incumbent(NamedTuple):
    """The best design of a search so far, for when it is cut short."""

    standing: Standing
    miss: float  # among those of the same standing
    draw: Callable[[], Design | None]
    verification: Verification | None = None  # unless it was verified before a resumption


class _Candidate(NamedTuple):
    name: str
    point: Any
    miss: float


class Driver:
    def __init__(
        self,
        strategy: Strategy[Any],
        verify: Callable[[Design], Verification],
        journal: Journal,
        executor: Executor,
    ) -> None:
        self._strategy = self._finisher = strategy
        self._verify, self._executor = verify, executor
        self._clock = Clock(strategy.usual_rounds, strategy.settings.minutes)
        if minutes := strategy.settings.minutes:
            reserve = min(_RESERVE + _RESERVED_SHARE * 60 * minutes, _MOST_RESERVED * 60 * minutes)
            end = self._clock.end  # the second half of the reserve is for verifying
            self._strategy, self._finisher = (strategy.until(end - reserve / n) for n in (1, 2))
        self._journal, self._state, self.counts = journal, journal.state, journal.state.counts
        self.incumbent: Incumbent | None = None
        self._nearest: Polished[Any] | None = None
        self._doubtful: list[_Candidate] = []
        self._finished: list[tuple[_Candidate, Finished]] = []

    def search(self) -> Finished:
        """Returns the first design that is verified to meet every target, or else the nearest.

        Raises SolverError if the solver failed on every candidate.
        """
        for candidate in self._settled():
            if design := self._finish(candidate):
                self._finished.append((candidate, design))
                if design.met or len(self._finished) == self._most(_FINISHES) or self.is_cut_short:
                    break
        if not self._finished:
            self._journal.forget()  # or the same command would only repeat the recorded failures
            raise SolverError(
                "not one candidate of the search could be solved and verified. "
                "Try another seed, or a slightly different period, thickness or band"
            )
        best = min((design for _, design in self._finished), key=lambda design: design.rank)
        if best.met and not self._strategy.task.is_open:
            self._journal.is_closed = False  # more time would be of no use
        return self._journal.conclude(best)

    @property
    def is_cut_short(self) -> bool:
        """Whether the time ran out, so that the journal can go on to a better design."""
        return self._journal.is_closed

    def verification_of(self, design: Design) -> Verification | None:
        """If this is the best design, and its verification is at hand."""
        best = self.incumbent
        return best.verification if best and best.verification and best.draw() == design else None

    def _settled(self) -> Iterator[_Candidate]:
        """Those that are unlikely to be verified wait until the end."""
        new = filter(self._is_new, self._chosen())
        for name, point, _ in itertools.islice(new, self._most(_MOST_SETTLED)):
            settle = functools.partial(self._settle, point)
            if settled := self._step(
                self._finisher, self._state.polished, f"{name} settled", settle
            ):
                self._offer_point(Standing.SETTLED, settled.miss, settled.point)
                candidate = _Candidate(name, settled.point, settled.miss)
                if candidate.miss <= 1 or self.is_cut_short:
                    yield candidate
                else:
                    self._doubtful.append(candidate)
        yield from sorted(self._doubtful, key=lambda each: each.miss)[:2]

    def _chosen(self) -> Iterator[_Candidate]:
        """Polished designs as soon as they are good enough, and at the end the best of the rest."""
        strategy, waiting, tried = self._strategy, list[_Candidate](), math.inf
        first = 0 if strategy.start is not None or "round 0" in self._state.explored else 1
        round_ = Round[Any](first, self._executor, self.counts)
        for round_.number in range(first, strategy.last_round + 1):
            if waiting and self.is_cut_short:
                break
            if not round_.number or f"round {round_.number}" in self._state.explored:
                self._clock.skip_to(round_.number)
            finds = self._explore(round_)
            for count, (name, polished) in enumerate(self._polish(finds), 1):
                if polished:
                    self._report(polished, round_.number - 1 + (count + 2) / (len(finds) + 2))
                    round_.tried += [finds[name], polished.point]
                    round_.samples += polished.samples
                    waiting.append(_Candidate(name, polished.point, polished.miss))
                    waiting.sort(key=lambda each: each.miss)
                enough = strategy.enough(round_.number - (count < len(finds)))
                while waiting and waiting[0].miss <= enough:
                    yield waiting.pop(0)
                if waiting and self.is_cut_short:
                    break
            round_.nearest = [each.point for each in waiting if each.name in finds][:1]
            goes_on = strategy.usual_rounds <= round_.number < strategy.last_round
            if goes_on and waiting and waiting[0].miss < tried:
                tried = waiting[0].miss
                yield waiting.pop(0)
        is_open = strategy.task.is_open and strategy.task.problem.is_verified
        finalists = _FINALISTS_WHEN_OPEN if is_open else strategy.finalists
        for candidate in waiting:
            yield candidate
            if len(self._finished) + len(self._doubtful) >= finalists:
                return

    def _step(
        self,
        strategy: Strategy[Any],
        answers: dict[str, Answer],
        name: str,
        work: Callable[[np.random.Generator], Answer],
    ) -> Answer:
        """A step that ends after the strategy's deadline may have been cut short."""

        def timed(random: np.random.Generator) -> Answer:
            answer = work(random)
            if strategy.task.is_late and not self.is_cut_short:
                progress.say("The time is nearly up, so the best design so far is finished.")
                self._journal.is_closed = True
            return answer

        return self._journal.step(answers, name, timed)

    def _most(self, usual: int) -> int:
        return max(usual, self._strategy.scaled(usual))

    def _is_new(self, candidate: _Candidate) -> bool:
        return not any(self._strategy.is_same(candidate.point, e.point) for e, _ in self._finished)

    def _explore(self, round_: Round[Any]) -> dict[str, Any]:
        """Returns the finds by name."""
        explore = functools.partial(self._strategy.explore, round_=round_)
        explored = self._step(
            self._strategy, self._state.explored, f"round {round_.number}", explore
        )
        for point in explored.points[:1]:
            self._offer_point(Standing.FOUND, 0, point)
        round_.samples += explored.samples
        return {f"candidate {round_.number}.{n}": e for n, e in enumerate(explored.points, 1)}

    def _polish(self, finds: dict[str, Any]) -> Iterator[tuple[str, Polished[Any] | None]]:
        """Polishes as many at once as there are workers. One counts only once it is asked for, so
        nothing depends on that number."""
        strategy, names, answers = self._strategy, list(finds), self._state.polished
        executor = self._executor.for_short_work if strategy.is_brief else self._executor
        ready: dict[str, tuple[Polished[Any] | None, Counts]] = {}

        def take(place: int, _: object) -> Polished[Any] | None:
            if names[place] not in ready:
                some = names[place : place + executor.width]
                tasks = [(self._journal.random(name), finds[name]) for name in some]
                done = executor.map(functools.partial(attempt, strategy.polish), tasks)
                ready.update(zip(some, list(done), strict=True))
            answer, counts = ready[names[place]]
            self.counts.add(counts)
            return answer

        for place, name in enumerate(names):
            if polished := self._step(strategy, answers, name, functools.partial(take, place)):
                self._offer_point(Standing.POLISHED, polished.miss, polished.point)
            yield name, polished

    def _report(self, polished: Polished[Any], rounds: float) -> None:
        strategy, task = self._strategy, self._strategy.task
        if task.problem.is_verified:
            is_near = polished.miss <= strategy.enough(strategy.rounds)
            outcome = [] if task.is_open else ["on target" if is_near else "off target"]
            words = ", ".join(strategy.describe(polished.point) + outcome)
            progress.say(f"  polished with the solver: {words}".removesuffix(": "))
        is_better = not self._nearest or polished.miss < 0.99 * self._nearest.miss
        self._nearest = best = polished if is_better or not self._nearest else self._nearest
        if best.figure and (is_better or rounds.is_integer()):
            left = self._clock.left(rounds)
            progress.say(f"  best so far: {best.figure}" + f" ({left})" * bool(left))

    def _settle(self, point: Any, _: np.random.Generator) -> Polished[Any] | None:
        with drop_on_failure():
            return self._finisher.settle(point, self._executor, self.counts)
        return None

    def _finish(self, candidate: _Candidate) -> Finished | None:
        strategy, device = self._finisher, self._finisher.task.problem.device

        def correct(random: np.random.Generator) -> Finished | None:
            tries: list[Finished] = []
            with drop_on_failure():
                for each in strategy.attempts(random, candidate.point, self._judge, self.counts):
                    stuck = any(
                        each.miss >= e.miss > 1.5 or math.isclose(each.miss, e.miss) for e in tries
                    )
                    tries.append(each)
                    if each.met or each.miss > _HOPELESS or stuck or len(tries) == _CORRECTIONS:
                        break
                    if strategy.task.is_late:
                        break
            return min(tries, key=lambda each: each.rank, default=None)

        name = f"{candidate.name} on the grid"
        design = self._step(strategy, self._state.finished, name, correct)
        if design and design.design and len(design.thicknesses) < len(device.layers):
            whole = Design.of(device, design.design.layouts, design.thicknesses)
            design = Finished.of(whole, design.met, design.miss)  # format 2 left the films out
        if design:
            self._offer_finished(design)
        return design

    def _judge(self, drawn: Design) -> tuple[Finished, Verification]:
        self._offer(Incumbent(Standing.ON_GRID, 0, lambda: drawn))
        verification = self._verify(drawn)
        self.counts.solver += verification.solves
        worst = max((verdict.residual for verdict in verification.verdicts), default=0.0)
        design = Finished.of(drawn, bool(verification.met), float(worst))
        design = replace(design, shortfall=sum(e.shortfall or 0.0 for e in verification.verdicts))
        if not design.met:
            progress.say(f"  missed on the grid: {figure_of(verification.verdicts)}")
        self._offer_finished(design, verification)
        return design, verification

    def _offer_point(self, standing: Standing, miss: float, point: Any) -> None:
        self._offer(Incumbent(standing, miss, functools.partial(self._strategy.draw, point)))

    def _offer_finished(self, design: Finished, verification: Verification | None = None) -> None:
        standing = Standing.MET if design.met else Standing.MISSED
        self._offer(Incumbent(standing, design.rank[1], lambda: design.design, verification))

    def _offer(self, new: Incumbent) -> None:
        if not self.incumbent or new[:2] < self.incumbent[:2]:
            self.incumbent = new
