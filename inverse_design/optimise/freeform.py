"""The search for a stack with free form in it.

A surrogate or a coarse solve optimises pixel maps, and morphology cleans them. The solver ranks
them, and moves their edges onto the target with ever more plane waves. Its answers fine-tune a copy
of a quick network where the search is going.
"""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor

from inverse_design.analysis.spectra import fine_grid
from inverse_design.fabrication.space import Sizes
from inverse_design.geometry.designs import Design
from inverse_design.geometry.lattice import Symmetry
from inverse_design.models.data import draw_frequencies, network_map, random_pattern
from inverse_design.models.simulators import CoreSurrogate
from inverse_design.optimise.edges import Polisher, SolvedDraft, Stage
from inverse_design.optimise.landscape import (
    BLUR,
    Candidates,
    Landscape,
    Relaxation,
)
from inverse_design.optimise.maps import PixelMaps, generator_from
from inverse_design.optimise.outlook import likely_verdicts
from inverse_design.optimise.state import (
    Counts,
    Draft,
    Explored,
    Finished,
    Polished,
    TuningSample,
)
from inverse_design.optimise.strategy import Judge, Round, Strategy, drop_on_failure
from inverse_design.optimise.task import AT_EASE
from inverse_design.optimise.tidying import simplest, widened
from inverse_design.physics.response import frequencies
from inverse_design.runtime import progress
from inverse_design.runtime.executor import Executor
from inverse_design.solver.solve import DARK_Q
from surrogate.dataset import Dataset, Description
from surrogate.training import fine_tune

STARTS = 16  # in each share of a round, however many workers there are
_REVISITS = 2  # starts around the last round's best, now that the model knows it
_SCREENING, _CHOOSING = Relaxation(2 * BLUR, 0.1), Relaxation(BLUR / 2, 0.3, guidance=0)
_TUNING_STEPS, _UNCHANGED_MAPS = 60, 64

_RANKING = Stage(121, BLUR, strictness=0, steps=0, reach=0, is_whole=True)
_FOR_LINES = [Stage(121, BLUR, 0.5, 20, 0.12)]
_FOR_CURVES = [
    Stage(121, BLUR, 0.1, 14, 0.12),
    Stage(121, BLUR / 3, 0.12, 10, 0.06),
    Stage(121, 0, 0.15, 8, 0.04),
]
_SETTLING = Stage(221, 0, 0.3, 8, 0.04)
_FINAL = Stage(441, 0, 0.7, 4, 0.02, resizes=False)
_LAST_LOOK = replace(_FINAL, orders=885)
_PULLS = 0.2, 0.04, 0.008, 0.0  # of the goals, for as long as they cost a target
_HELD_FIT = 0.4  # the squared residuals that a spectrum may keep beside a goal
_ROUNDINGS, _THOROUGH = 2, 4  # that a goal tries, and the effort from which it ends on `_LAST_LOOK`
# The uncertainty that verification is likely to end with, over the change from 441 to 885 waves.
_LIKELY_UNCERTAINTY = 0.6


class Ranked(NamedTuple):
    rank: float
    draft: Draft
    samples: list[TuningSample]


class FreeformStrategy(Strategy[Draft]):
    """The start is a `Design`. Round 0 takes it as it is, and round 1 searches around it."""

    rounds, is_brief = 8, False
    screened: ClassVar = 1024  # random maps in each share of a round
    ranked: ClassVar = 5  # by the solver, in each share
    polished: ClassVar = 3  # in each round, at the least
    hopeless: ClassVar = 1.5  # a polish ends early at so many times the miss that is enough

    @cached_property
    def space(self) -> PixelMaps:
        return PixelMaps(self.task.problem)

    @property
    def stages(self) -> list[Stage]:
        """Of a polish."""
        return _FOR_CURVES if self.task.targets.has_curves or self.task.is_open else _FOR_LINES

    @property
    def shares(self) -> int:
        return math.ceil(self.settings.starts / STARTS)

    def explore(self, random: np.random.Generator, round_: Round[Draft]) -> Explored[Draft]:
        tuned, number = self, round_.number
        if number > 1 and round_.samples:
            tuned = replace(self, surrogate=self.fine_tune(round_.samples))
        self.announce(number)
        again = [round_.nearest] + [[]] * (self.shares - 1 if number else 0)
        shares = round_.share(functools.partial(tuned.rank, number), random, again)
        ranked = sorted(itertools.chain(*shares), key=lambda each: each.rank)
        drafts = [each.draft for each in ranked[: max(self.polished, len(again))]]
        return Explored(drafts, [sample for each in ranked for sample in each.samples])

    def rank(
        self, round_: int, random: np.random.Generator, again: list[Draft], counts: Counts
    ) -> list[Ranked]:
        """Does one share of a round. A draft whose solve fails ranks last."""
        polisher = self._polisher(counts)

        def solve(draft: Draft) -> Ranked:
            with drop_on_failure():
                solved, guide = polisher.solve(_RANKING, draft), self.task.targets.guide
                # The blur hides a stray narrow line, which polishing can seldom remove.
                stray = guide.distances(solved.response, DARK_Q)[1] if guide else 0
                rank = math.log1p(solved.squares) + 2 * float(stray)
                return Ranked(rank, draft, self.samples(solved, random))
            return Ranked(math.inf, draft, [])

        return [solve(draft) for draft in self.drafts(round_, random, again, counts)]

    def drafts(
        self, round_: int, random: np.random.Generator, again: list[Draft], counts: Counts
    ) -> list[Draft]:
        """Returns the best that the surrogate finds, cleaned. `again` are taken up once more."""
        space, landscape = self.space, self.landscape(counts)
        if not round_:
            point = space.locate(self.start)
            return [space.clean(point, space.densities(point[None])[0] - 0.5)]
        found = self.optimise(landscape, self._starts(landscape, round_, again, random), random)
        points = landscape.relax(_CHOOSING).expect(found.points).best(self.ranked).points
        return list(map(space.clean, points, space.levels(points)))

    def symmetries(self, round_: int) -> list[Symmetry]:
        """Mirrors make polarisations pure, keep stray lines dark and are quick to solve, so lines
        and masks try them first."""
        allowed, (x, y) = self.space.symmetries, self.task.targets.mirrors
        if not (x or y):
            return allowed[:1] * 4 + allowed
        if self.task.merit:  # nothing says what it needs
            return allowed
        most = Symmetry(x or allowed[0].mirror_x, y or allowed[0].mirror_y)
        mirrored = [each for each in allowed if most.includes(each)] or allowed
        return mirrored[-1:] if round_ <= 2 else mirrored

    def screen(
        self, landscape: Landscape, count: int, keep: int, round_: int, random: np.random.Generator
    ) -> Candidates:
        """Returns the best of many random maps. In a membrane they have no large loose piece."""
        space, generator, batch = self.space, generator_from(random), landscape.tuning.batch
        none = space.draw_random(0, space.symmetries[0], generator)
        best = Candidates(none, none[:, 0])
        for symmetry in itertools.islice(
            itertools.cycle(self.symmetries(round_)), math.ceil(count / batch)
        ):
            found = landscape.score(points := space.draw_random(batch, symmetry, generator))
            if space.drafts.has_membrane:
                found = Candidates(points, found.losses + 10 * space.loose_shares(points))
            best = Candidates.join([best, found]).best(keep)
        return best

    def polish(self, random: np.random.Generator, point: Draft, counts: Counts) -> Polished[Draft]:
        """Takes quick solves, with a blur that narrows. A hopeless draft ends early."""
        polisher = self._polisher(counts)
        for stage in self.stages:
            point, squares = polisher.descend(stage, point)
            # What a goal or a damping adds to the squares says nothing of the targets.
            is_plain = not (self.task.is_open or polisher.task.instead)
            if is_plain and squares > self.hopeless * self.enough(self.rounds):
                break
        solved = polisher.solve(replace(_RANKING, blur=self.stages[-1].blur), point)
        # Goals are ranked against each other, so what the rules will still cost them counts.
        miss = squares if self.task.is_open else solved.squares
        figure = self.task.figure(solved.response)
        return Polished(point, miss, self.samples(solved, random), figure)

    def enough(self, rounds: int) -> float:
        """A spectrum must leave room for the solver's uncertainty, but the longer the search, the
        less it can ask."""
        return self.task.allowance(min(0.18 + 0.07 * rounds, 0.55), 1.0)

    def settle(self, point: Draft, executor: Executor, counts: Counts) -> Polished[Draft]:
        """Polishes with more plane waves, and ends in whole nanometres.

        Some patterns converge too slowly to prove a sharp line in a spectrum. This finds them out
        before the verification would, and takes a step on the way.
        """
        targets, polisher, draft = self.task.targets, self._polisher(counts), point
        if targets.is_fit:  # its last solve is a large one
            executor.rest()
        elif not self.start:  # a user's own pattern stays as like itself as it can
            stage = self.stages[-1]
            draft = widened(polisher, stage, simplest(polisher, stage, draft))
        progress.say("  polishing with more plane waves")
        polisher, draft = self._holding(polisher, polisher.descend(_SETTLING, draft)[0])
        draft, _ = polisher.descend(_FINAL, self.space.drafts.on_grid(draft))
        if self.task.is_open:
            solved = self._pushed(polisher, draft)
            draft, verdicts = solved.draft, likely_verdicts(targets, solved.response)
            if short := [e.residual for e in verdicts if e.failed and not e.wanted.is_correctable]:
                return Polished(draft, max(short))
        if not targets.is_fit:
            return Polished(draft, 0.0)
        draft, design = self.space.drafts.repair(draft)
        fitted = polisher.solve(_FINAL, draft).response
        coarse, fine = (polisher.solve(stage, draft, design) for stage in (_FINAL, _LAST_LOOK))
        grid, share = fine_grid(fitted, targets.focus), _LIKELY_UNCERTAINTY
        likely = targets.likely_residual(grid, fitted, coarse.response, fine.response, share)
        return Polished(fine.stepped(), float(likely))

    def attempts(
        self, random: np.random.Generator, point: Draft, judge: Judge, counts: Counts
    ) -> Iterator[Finished]:
        before, polisher = math.inf, self._polisher(counts)
        task = polisher.pulling(_PULLS[-2]).task if self._has_rivals else self.task
        while True:
            point, drawn = self.space.drafts.repair(point)
            design, verification = judge(drawn)
            yield design
            stalled = self.task.targets.is_fit and design.miss > 0.97 * before
            stalled |= self.task.is_open and design.miss > before
            if stalled or any(verdict.is_unprovable for verdict in verification.verdicts):
                return
            solved = SolvedDraft(task, polisher.space, _FINAL, point, verification.solutions)
            point, before = solved.stepped(), design.miss

    def draw(self, point: Draft) -> Design:
        return self.space.drafts.repair(point)[1]

    def samples(self, solved: SolvedDraft, random: np.random.Generator) -> list[TuningSample]:
        """There is none unless the network describes exactly the stack that was solved."""
        surrogate, draft = self.surrogate, solved.draft
        if not (isinstance(surrogate, CoreSurrogate) and surrogate.core.is_whole):
            return []
        band, sizes = frequencies(self.task.band, draft.period), solved.space.sizes_of(draft)
        omega = draw_frequencies(band, 1, int(random.integers(2**32)))[0]
        arrays = (
            surrogate.parameters(Sizes.designs(sizes[None], ()))[0],
            network_map(draft.levels[0].pattern(), draft.cell.centred).double(),
            torch.view_as_real(omega),
            torch.view_as_real(solved.solutions[0].scattering(omega)),
        )
        return [TuningSample(*(array.round(decimals=7).tolist() for array in arrays))]

    def fine_tune(self, samples: Sequence[TuningSample]) -> CoreSurrogate:
        """Returns a copy for this run alone. A cached or shipped model never changes."""
        assert isinstance(self.surrogate, CoreSurrogate)  # no other has samples
        model, lattice = self.surrogate.model, self.space.rules.lattice
        parameters, maps, omega, scattering = (
            torch.tensor(part, dtype=torch.float64)
            for part in zip(*(vars(each).values() for each in samples), strict=True)
        )
        domain, channels = model.card.domain, model.card.architecture.channels
        low, high = torch.tensor(list(domain.parameters.values()), dtype=torch.float64).T
        no_poles = torch.zeros(len(maps), 0, scattering.shape[-2], dtype=torch.complex128)
        data = Dataset(
            Description(domain=domain, channels=channels, source="solved during a run", min_q=None),
            parameters.clamp(low, high),
            maps.float(),
            torch.view_as_complex(omega),
            torch.view_as_complex(scattering),
            no_poles[..., 0],
            no_poles,
        )
        patterns = (random_pattern(seed, lattice)[0] for seed in range(_UNCHANGED_MAPS))
        unchanged = replace(
            data[torch.arange(_UNCHANGED_MAPS) % len(data)],
            maps=torch.stack([network_map(each, lattice.centred) for each in patterns]),
            omega=draw_frequencies(domain.omega, _UNCHANGED_MAPS, 0),
        )
        return replace(self.surrogate, model=fine_tune(model, data, unchanged, _TUNING_STEPS))

    def _starts(
        self, landscape: Landscape, round_: int, again: list[Draft], random: np.random.Generator
    ) -> Candidates:
        def around(point: Tensor, count: int) -> Candidates:
            """They rank before any random map, in their own order."""
            points = self.space.disturb(point, count, random)
            return Candidates(points, torch.full_like(points[:, 0], -math.inf))

        if self.start and round_ == 1:
            return around(self.space.locate(self.start), STARTS)
        # Lines and masks are mostly met at the first try, which can therefore be a small one.
        part = 2 if round_ == 1 and not self.task.targets.is_fit else 1
        landscape = landscape.relax(_SCREENING)
        starts = [self.screen(landscape, self.screened // part, STARTS // part, round_, random)]
        for draft in again:
            starts.insert(0, around(self.space.revisit(draft), _REVISITS))
        return Candidates.join(starts)

    def _polisher(self, counts: Counts) -> Polisher:
        return Polisher(self.task.damped, self.space.drafts, counts)

    def _holding(self, polisher: Polisher, draft: Draft) -> tuple[Polisher, Draft]:
        """Weakens any goals until the other targets hold."""
        targets = self.task.targets
        for pull in _PULLS if self._has_rivals else ():
            missed = polisher.pulling(0).solve(_SETTLING, draft).missed
            if missed <= targets.allowance(_HELD_FIT, AT_EASE):
                break
            polisher = polisher.pulling(pull)
            draft, _ = polisher.descend(_SETTLING, draft)
        return polisher, draft

    @property
    def _has_rivals(self) -> bool:
        """Whether a goal competes with other targets."""
        task = self.task
        return task.targets.is_open_ended and len(task.problem.target.all) > 1 and not task.merit

    def _pushed(self, polisher: Polisher, draft: Draft) -> SolvedDraft:
        """A goal makes the most of any error, so it ends on many plane waves, on the polygons."""
        stage, tries = _FINAL, []
        if self.settings.effort >= _THOROUGH:
            draft, _ = polisher.descend(stage := _LAST_LOOK, draft)
        for more in reversed(range(_ROUNDINGS)):
            draft, design = self.space.drafts.repair(draft)
            tries.append(solved := polisher.solve(stage, draft, design))
            if not more or self.task.is_late:
                break
            draft = solved.stepped()
        return min(tries, key=lambda each: each.missed)
