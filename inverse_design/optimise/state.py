"""What a search has found so far, as typed values that are saved after every step.

A step depends only on the steps before it and on its name, which seeds it. So a search that is
given an earlier one's state goes on to the very same design.
"""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Generic, TypeVar

import numpy as np
import shapely
import torch
from pydantic import TypeAdapter, ValidationError

from inverse_design.geometry.designs import Design
from inverse_design.geometry.lattice import Cell, Lattice, Symmetry
from inverse_design.geometry.layout import Layout
from inverse_design.geometry.levelset import LevelSet
from inverse_design.runtime import progress

Answer = TypeVar("Answer")


@dataclass(frozen=True)
class Draft:
    """A design with free form in it. `Drafts` knows which layer each part belongs to."""

    values: list[list[list[float]]]  # of each free-form layer's level set
    symmetry: Symmetry
    lattice: Lattice
    period: int | float
    thicknesses: list[int | float]  # in nanometres, without those of films that are fixed
    axes: list[float] = field(default_factory=list)  # of the layers that have lines or shapes

    @property
    def levels(self) -> list[LevelSet]:
        maps = (torch.tensor(each, dtype=torch.float64) for each in self.values)
        return [LevelSet(each, self.symmetry, self.lattice) for each in maps]

    @property
    def cell(self) -> Cell:
        return Cell(self.period, self.period * self.lattice.aspect, self.lattice.centred)

    def with_levels(self, levels: Sequence[LevelSet]) -> "Draft":
        return replace(self, values=[each.values.tolist() for each in levels])


# A point of the unit cube, or a free-form design.
Point = TypeVar("Point", bound=list[float] | Draft)


@dataclass(frozen=True)
class TuningSample:
    """One of the solver's answers, in a network's units, to fine-tune it with."""

    parameters: list[float]
    map: list[list[float]]
    omega: list[list[float]]  # with the real and the imaginary part on the last axis
    scattering: list[list[list[list[float]]]]  # likewise


@dataclass(frozen=True)
class Explored(Generic[Point]):
    """The finds of one round, from the best on."""

    points: list[Point]
    samples: list[TuningSample] = field(default_factory=list)


@dataclass(frozen=True)
class Polished(Generic[Point]):
    point: Point
    miss: float  # the squared residuals or, once it is settled, the worst one to be expected
    samples: list[TuningSample] = field(default_factory=list)
    figure: str = ""  # how near it is to its targets, in words


@dataclass(frozen=True)
class Finished:
    """A design that has been judged. Without a device it has a point, and no polygons."""

    met: bool
    miss: float  # the worst residual or, on a model alone, the loss
    cell: Cell | None = None
    thicknesses: list[int | float] = field(default_factory=list)
    materials: list[str] = field(default_factory=list)  # well-known binary, in hexadecimal
    point: list[float] = field(default_factory=list)
    shortfall: float = 0.0  # of its goals

    @staticmethod
    def of(design: Design, met: bool, miss: float) -> "Finished":
        materials = [layout.material.wkb_hex for layout in design.layouts]
        cell = replace(design.cell, x=float(design.cell.x), y=float(design.cell.y))  # as it is read
        return Finished(met, miss, cell, list(design.thicknesses_nm), materials)

    @cached_property
    def design(self) -> Design | None:
        if not self.cell:
            return None
        layouts = (Layout(self.cell.on_grid(), shapely.from_wkb(each)) for each in self.materials)
        return Design(tuple(layouts), tuple(self.thicknesses))

    @property
    def rank(self) -> tuple[bool, float, float]:
        return not self.met, self.shortfall if self.met else self.miss, self.miss


@dataclass
class Counts:
    """How many designs were scored."""

    surrogate: int = 0
    solver: int = 0

    def add(self, other: "Counts", times: int = 1) -> None:
        self.surrogate += times * other.surrogate
        self.solver += times * other.solver


@dataclass
class State:
    """The answers of the finished steps, by their names. A step whose solve failed has None."""

    explored: dict[str, Explored[list[float] | Draft]] = field(default_factory=dict)
    polished: dict[str, Polished[list[float] | Draft] | None] = field(default_factory=dict)
    finished: dict[str, Finished | None] = field(default_factory=dict)
    counts: Counts = field(default_factory=Counts)
    best: Finished | None = None  # what the same search ended with before


_STATE = TypeAdapter(State)


class Journal:
    """Runs each step once, and saves the state as plain JSON values."""

    def __init__(
        self,
        seed: int,
        saved: dict[str, Any] | None = None,
        save: Callable[[dict[str, Any]], object] = id,
    ) -> None:
        self._seed, self._save = seed, save
        self.is_closed = False  # once a step is cut short: a longer search must not build on it
        try:
            self.state = _STATE.validate_python(saved or {})
        except ValidationError:
            progress.say("The saved state of the search is damaged, so it begins again.")
            self.state = State()
        self._saved: dict[str, Any] = _STATE.dump_python(self.state)

    def random(self, name: str) -> np.random.Generator:
        return np.random.default_rng([self._seed, zlib.crc32(name.encode())])

    def step(
        self, answers: dict[str, Answer], name: str, work: Callable[[np.random.Generator], Answer]
    ) -> Answer:
        """`answers` is the part of the state that keeps this kind of step."""
        if name not in answers:
            answers[name] = work(self.random(name))
            if not self.is_closed:
                self._save(saved := _STATE.dump_python(self.state))
                self._saved = saved
        return answers[name]

    def conclude(self, design: Finished) -> Finished:
        """A search that is cut short never ends with less than it had before."""
        if self.is_closed and self.state.best:
            design = min(design, self.state.best, key=lambda each: each.rank)
        best = _STATE.dump_python(State(best=design))["best"]
        self._save(self._saved | {"best": best, "is_cut_short": self.is_closed})
        return design

    def forget(self) -> None:
        self._save({})
