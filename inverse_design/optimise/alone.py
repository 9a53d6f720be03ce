"""A search on a model alone, for physics that our solver can't check."""

import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import scipy.optimize
import torch
from torch import Tensor

from inverse_design.fabrication.repair import DesignRules
from inverse_design.fabrication.space import HoleSpace
from inverse_design.geometry.layout import Layout
from inverse_design.geometry.pixels import filtered, projected
from inverse_design.io.gds import as_exported
from inverse_design.models.imported import Imported
from inverse_design.models.prediction import Predictor
from inverse_design.optimise.freeform.exploring import STARTS, Explorer
from inverse_design.optimise.freeform.polish import Draft
from inverse_design.optimise.holes.correction import rule_clean
from inverse_design.optimise.holes.methods import METHODS
from inverse_design.optimise.holes.objective import Objective, Space
from inverse_design.optimise.journal import Journal
from inverse_design.optimise.leader import Candidate, Incumbent, Standing
from inverse_design.optimise.rounds import Counts
from inverse_design.optimise.scoring import loss_of
from inverse_design.physics.response import Response
from inverse_design.recipe.schema import Recipe
from inverse_design.runtime import progress
from surrogate.domain import Interval, OutsideDomainError
from surrogate.model import Model

_SHARPENED, _APART = 4, 0.05  # points of the cube, and the least distance between them
_EVALUATIONS = 50  # of one descent
_DRAFTS, _NUDGES = 2, 2
_NUDGE_NM, _SMOOTHING = 4.0, 0.02  # the most that an edge moves in one, and its blur in periods


class Found(NamedTuple):
    parameters: dict[str, float]
    response: Response
    layout: Layout | None = None
    thickness: float = 0


@dataclass(frozen=True)
class _Box:
    """The cube's axes are the parameters that are not fixed."""

    ranges: dict[str, Interval]

    @property
    def dimension(self) -> int:
        return sum(low < high for low, high in self.ranges.values())

    def designs(self, cube: Tensor) -> dict[str, Tensor]:
        axes, fixed = iter(cube.T), cube.new_zeros(len(cube))
        return {
            name: low + (high - low) * (next(axes) if low < high else fixed)
            for name, (low, high) in self.ranges.items()
        }


@dataclass(frozen=True)
class LoneSearch:
    """`start` is a geometry to begin from."""

    recipe: Recipe
    model: Model
    journal: Journal
    start: Layout | None = None
    counts: Counts = field(default_factory=Counts)
    leader: Incumbent = field(default_factory=Incumbent)

    def best_design(self) -> Found:
        progress.say(f"{self.recipe.search.method.capitalize()} search on the model alone")
        if not self.recipe.has_device:
            return self._in_box()
        return self._of_holes() if self.recipe.device.kind == "phc" else self._of_maps()

    @functools.cached_property
    def _predictor(self) -> Predictor:
        return Predictor(self.model, self.recipe)

    def _loss(self, response: Response) -> Tensor:
        """Without the blur, as no solver will sharpen the aim."""
        self.counts.surrogate += 1
        return loss_of(self.recipe, response, 0)[0]

    def _in_box(self) -> Found:
        imported = Imported(self.model, self.recipe)
        box = _Box(imported.box)

        def respond(named: dict[str, Tensor]) -> Response:
            return imported.respond(named, max(map(len, named.values()), default=1))

        point = self._best_point(box, respond) if box.dimension else np.zeros(0)
        named = box.designs(torch.tensor(point[None]))
        return Found({name: float(each) for name, each in named.items()}, respond(named))

    def _best_point(self, space: Space, respond: Callable[[Any], Response]) -> np.ndarray:
        def counted(designs: Any) -> Response:
            response = respond(designs)
            self.counts.surrogate += len(response.period_nm)
            return response

        def loss(point: Tensor) -> Tensor:
            return self._loss(respond(space.designs(point[None])))

        method, random = METHODS[self.recipe.search.method], self.journal.random("alone")
        starts = method(Objective(self.recipe, space, counted), random).best(_SHARPENED, _APART)
        return min((_descended(loss, each, 0, 1) for each in starts), key=lambda end: end[0])[1]

    def _of_holes(self) -> Found:
        space, respond = (
            HoleSpace(self.recipe.device, self.recipe.fabrication),
            self._predictor.of_shapes,
        )
        is_shape = np.arange(space.dimension) < space.motif.dimension

        def loss(point: Tensor) -> Tensor:
            return self._loss(respond(space.designs(point[None])))

        ends = (
            _descended(loss, each, np.where(is_shape, 0, each), np.where(is_shape, 1, each))
            for each in space.whole_nanometres(self._best_point(space, respond))
        )
        point = min(ends, key=lambda end: end[0])[1]
        for drawing in rule_clean(self.recipe, space, point):
            if found := self.drawn(*drawing):
                return found
        cause = "no hole on the 1 nm grid obeys these rules within the model's ranges"
        raise self.recipe.refusal("fabrication", cause)

    def _of_maps(self) -> Found:
        workshop, shares = DesignRules(self.recipe), math.ceil(self.recipe.search.starts / STARTS)
        drafts: list[tuple[float, Draft]] = []
        for round_ in range(0 if self.start else 2, shares + 2):  # the first two go by the start
            explorer = Explorer(workshop, self.model, round_, self.start)
            listed, self.counts.surrogate = self.journal.step(
                f"round {round_}", functools.partial(self._explored, explorer)
            )
            for draft in (Draft.from_json(each).on_grid(self.recipe.device) for each in listed):
                drafts.append((loss := float(self._draft_loss(workshop, draft)), draft))
                drawn = functools.partial(draft.drawn, workshop)
                self.leader.offer(Candidate(Standing.FOUND, loss, drawn))
        drafts.sort(key=lambda each: each[0])
        made = [found for _, draft in drafts[:_DRAFTS] for found in self._made(workshop, draft)]
        if not made:
            raise self.recipe.refusal("device", "no cell on the 1 nm grid is in the model's ranges")
        return min(made, key=lambda found: float(self._loss(found.response)))

    def _explored(self, explorer: Explorer, random: np.random.Generator) -> list[Any]:
        drafts = explorer.drafts(explorer.objective(self.counts), [], random)
        return [[each.as_json() for each in drafts], self.counts.surrogate]

    def _draft_loss(
        self, workshop: DesignRules, draft: Draft, change: Tensor | float = 0
    ) -> Tensor:
        shares = projected((draft.level + change).on_pixels(workshop.pixels)).float()
        return self._loss(self._predictor.of_maps(torch.tensor(draft.sizes[None]), shares[None]))

    def _made(self, workshop: DesignRules, draft: Draft) -> Iterator[Found]:
        """Cleaning has moved the lines. So the edges are nudged back, and repaired again."""
        for nudges in range(_NUDGES + 1):
            draft = self._nudged(workshop, draft) if nudges else draft
            level, layout = workshop.made(draft.level, draft.cell.on_grid())
            draft = Draft(level, draft.period, draft.thickness)
            if found := self.drawn(layout, draft.thickness):
                yield found

    def _nudged(self, workshop: DesignRules, draft: Draft) -> Draft:
        level = draft.level

        def change(point: Tensor) -> Tensor:
            smooth = filtered(point.view(level.values.shape), _SMOOTHING, level.lattice)
            return smooth * _NUDGE_NM / draft.period

        def loss(point: Tensor) -> Tensor:
            return self._draft_loss(workshop, draft, change(point))

        _, point = _descended(loss, np.zeros(level.values.numel()), -1, 1)
        return Draft(level + change(torch.tensor(point)), draft.period, draft.thickness)

    def drawn(self, layout: Layout, thickness: float) -> Found | None:
        """The prediction for the polygons as they are exported, if the model knows them."""
        layout, thickness = as_exported(layout), self.recipe.device.nearest_thickness(thickness)
        if not (designs := self._predictor.designs(layout, thickness)):
            return None
        try:
            response = self._predictor.of_drawn(layout, designs)
        except OutsideDomainError:
            return None
        return Found(self._predictor.described(designs), response, layout, thickness)


def _descended(
    loss: Callable[[Tensor], Tensor],
    start: np.ndarray,
    low: np.ndarray | float,
    high: np.ndarray | float,
) -> tuple[float, np.ndarray]:
    """The least loss nearby, and its point."""

    def with_slope(values: np.ndarray) -> tuple[float, np.ndarray]:
        with torch.enable_grad():
            value = loss(point := torch.tensor(values, requires_grad=True))
            (slope,) = torch.autograd.grad(value, point)
        return float(value.detach()), slope.numpy(force=True)

    bounds = scipy.optimize.Bounds(low + 0 * start, high + 0 * start)
    options = {"maxfun": _EVALUATIONS, "ftol": 1e-6}
    end = scipy.optimize.minimize(
        with_slope, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options
    )
    return end.fun, end.x
