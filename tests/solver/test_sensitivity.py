"""The Jacobian that polishing uses, against finite differences of whole solves."""

import math

import numpy as np
import pytest
import torch

from inverse_design.fabrication.repair import EdgeSurvey
from inverse_design.geometry.lattice import NO_SYMMETRY, Cell
from inverse_design.geometry.pixels import random_levels
from inverse_design.optimise.polishing import ShapeModel
from inverse_design.optimise.shapes import Shapes
from inverse_design.optimise.state import Counts
from inverse_design.optimise.task import Task
from inverse_design.runtime.leastsquares import Linear
from inverse_design.solver import crowding
from inverse_design.solver.batch import respond
from inverse_design.solver.sensitivity import perturb
from tests.support import SOI, design_rules, recipe


def figures(response):
    """Off the axis, where no line is narrower than a finite step."""
    powers = response.powers(torch.linspace(1450, 1650, 40, dtype=torch.float64) / (1 + 1e-3j))
    bright = response.poles.q[0] < 5e7  # a finite step can turn a sharper line dark
    q = response.poles.q[:, bright]
    return powers.flatten(1), response.wavelength_nm[:, bright], q.clamp(max=1e5).log()


WAFER = {"material": "Si", "substrate": "Si", "below": [{"material": "SiO2", "thickness_nm": 2000}]}


@pytest.mark.parametrize(
    "device",
    [
        *({"symmetry": name} for name in ["none", "mirror-y", "mirror-xy", "c4v"]),
        {"symmetry": "c4v", "superstrate": "water", **WAFER},
        {"symmetry": "c4v", "material": {"n": 3.48, "k": 0.02}},
        {"symmetry": "c4v", "material": {"n": 3.48, "k": 0.1}},
        {"hole": "ellipse", "below": [{"material": 3.48, "thickness_nm": 60}]},
        {"hole": "ellipse", "lattice": "hexagonal"},
        {"hole": ["circle", "ellipse"], "lattice": "rectangular", "period_y_nm": [700, 760]},
        {"hole": None, "pillar": "tilted-bars", "band": (1300, 1650)},
    ],
    ids=str,
)
def test_nudged_spectra_and_poles_match_finite_differences(device, monkeypatch):
    monkeypatch.setattr(crowding, "_FROM", math.inf)  # test_crowding has coordinates that move
    sizes = {"period_nm": [840, 900], "thickness_nm": [200, 240]}
    keys = SOI | sizes | {"kind": "phc", "hole": "smooth"} | device
    wanted = recipe(**{key: value for key, value in keys.items() if value})
    space = Shapes(wanted.problem)
    model, point = (
        ShapeModel(Task(wanted.problem), space, Counts()),
        np.linspace(0.45, 0.6, space.dimension),
    )
    numbers, tangents = space.numbers(point[None])[0], space.tangents(point)

    def solutions(at):
        return model.solve(at, 121)

    def solved(at):
        return figures(respond(solutions(at)))

    changes = model.moves(numbers, 1e-7 * tangents, 0)
    linear = figures(perturb(solutions(numbers)[0], numbers[0], changes))
    for axis, tangent in enumerate(tangents.T, 1):
        ahead, behind = solved(numbers + 2e-4 * tangent), solved(numbers - 2e-4 * tangent)
        for batch, more, less in zip(linear, ahead, behind, strict=True):
            difference = (more - less)[0] / 4e-4
            assert ((batch[axis] - batch[0]) / 1e-7 - difference).norm() < 0.05 * difference.norm()


@pytest.mark.parametrize("seed", range(3))
def test_the_slopes_of_the_rules_predict_a_small_step(seed):
    repairer = design_rules(recipe(**SOI, rules={"min_width_nm": 130, "min_gap_nm": 150}))
    solid = random_levels(1, 96, NO_SYMMETRY, torch.Generator().manual_seed(seed))[0].numpy() > 0
    here = EdgeSurvey(
        repairer, design_rules(recipe(**SOI)).level(solid, Cell(880, 880), NO_SYMMETRY), 880
    )
    proposal = here.proposal(0.02)
    gained = here.squares - EdgeSurvey(repairer, proposal.point, 880).squares
    assert gained == pytest.approx(here.squares - proposal.squares, rel=0.15)
    assert gained > 0


def test_a_bound_acts_only_when_it_is_reached():
    free = np.full(1, -np.inf), np.full(1, np.inf)
    for limit, best in ((5.0, 2.0), (1.0, 1.5)):  # x = 2 is wanted, and x ≤ limit
        linear = Linear(np.array([-2.0, -limit]), np.array([False, True]), np.ones((2, 1)))
        assert linear.step(0, free) == pytest.approx(best)
