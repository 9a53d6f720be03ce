"""Goals, and the residuals of targets under any light."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch

import inverse_design as qd
from inverse_design.analysis.verification import verify
from inverse_design.geometry.designs import Design
from inverse_design.geometry.lattice import C4V, Cell
from inverse_design.geometry.layout import Layout
from inverse_design.geometry.structure import Structure
from inverse_design.objectives.verdict import Observation, Resonance, Spectrum
from inverse_design.physics.light import NORMAL
from inverse_design.physics.response import frequencies
from inverse_design.solver.batch import respond
from inverse_design.solver.sensitivity import Perturbations, perturb
from inverse_design.solver.solve import solve
from tests.support import perforated, tensor

LINES = {"kind": "grating", "period_nm": 513, "thickness_nm": 60, "material": 2, "substrate": 1.45}
GUIDE = LINES | {"below": {"material": 2, "thickness_nm": 120}, "superstrate": 1.33}
FILM = LINES | {"thickness_nm": 200, "superstrate": 1.2, "fill": 2}


def load(device=LINES, band=None, **targets):
    bands = {"band": {"wavelength_nm": band}} if band else {}
    return qd.load_recipe({"device": device, "target": targets} | bands)


def drawn(wanted, width=450):
    device = wanted.device
    layout = Layout.of_lines(Cell.of(device, device.period_nm), [20, 20 + width])
    return Design.of(device, [layout], [device.thickness_nm])


def response(wanted, width=450):
    structure, objective = drawn(wanted, width).structure(wanted.device), wanted.problem.objective
    band = frequencies(objective.focus, structure.period_nm)
    return respond([solve(structure, band, 21, objective.least_q)])


def airy(wavelength, polar_deg, index=2):
    """For s light on FILM: the reflected power, and the mean |E|² in the film."""
    along = 1.2 * np.sin(np.radians(polar_deg))
    a, b, c = (2 * np.pi / wavelength * np.sqrt(n**2 - along**2 + 0j) for n in (1.2, index, 1.45))
    top, bottom, z = (a - b) / (a + b), (b - c) / (b + c), (np.arange(400) + 0.5) / 2
    echo = bottom * np.exp(400j * b)
    field = (1 + top) / (1 + top * echo) * (np.exp(1j * b * z) + echo * np.exp(-1j * b * z))
    return abs((top + echo) / (1 + top * echo)) ** 2, np.mean(abs(field) ** 2)


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"polar_deg": 35}, airy(900, 35)[0]),
        ({"polar_deg": [10, 50]}, min(airy(900, each)[0] for each in (10, 20, 30, 40, 50))),
        (
            {"wavelength_nm": [850, 1100], "statistic": "mean"},
            np.mean([airy(each + 0.5, 0)[0] for each in range(850, 1100)]),
        ),
        (
            {"cone_deg": 30},
            np.mean(
                [airy(900, np.degrees(np.arccos(e)))[0] for e in np.linspace(0.75**0.5, 1, 400)]
            ),
        ),
        ({"maximize": "field", "polar_deg": 35}, airy(900, 35)[1]),
        ({"maximize": "field", "inside": "fill", "from": "superstrate"}, airy(900, 0)[1]),
    ],
    ids=["angle", "range", "mean", "cone", "field", "fill"],
)
def test_a_films_goal_has_airys_value(keys, expected):
    goal = {"maximize": "reflection", "wavelength_nm": 900, "polarization": "s"} | keys
    wanted = load(FILM, goal=goal)
    found = wanted.problem.objective.goal_values(response(wanted))
    assert found.item() == pytest.approx(expected, rel=1e-3)


def test_a_verified_field_in_a_lossy_film_is_airys_within_its_uncertainty():
    lossy, field = {"n": 2, "k": 0.3}, airy(900, 20, 2 + 0.3j)[1]
    goal = {"maximize": "field", "wavelength_nm": 900, "polarization": "s", "polar_deg": 20}
    goals = [goal | {"at_least": by * field} for by in (0.95, 1)]
    wanted = load(FILM | {"material": lossy, "fill": lossy}, (890, 910), goal=goals)
    verdicts = verify(wanted.problem, drawn(wanted)).verdicts
    assert [each.met for each in verdicts] == [True, False]
    assert abs(verdicts[0].reached.value - field) < verdicts[0].reached.uncertainty < 0.03 * field


@pytest.mark.parametrize("light", ["x", "y"])
def test_the_field_in_lossy_lines_accounts_for_what_they_absorb(light):
    goals = [
        {"maximize": each, "wavelength_nm": 900, "polarization": light}
        for each in ("field", "absorption")
    ]
    wanted = load(LINES | {"material": {"n": 3.5, "k": 0.05}}, goal=goals)
    field, absorbed = wanted.problem.objective.goal_values(response(wanted, 200))[0].tolist()
    assert 2 * math.pi / 900 * 0.35 * 60 * 200 / 513 * field == pytest.approx(absorbed, rel=2e-3)


def test_a_sensitivity_is_the_shift_between_two_covers_in_linewidths():
    goal = {"maximize": "sensitivity", "wavelength_nm": [845, 855], "polarization": "s"}
    wanted = load(GUIDE, (840, 860), goal=goal)
    wet, dry = (
        response(load(GUIDE | {"superstrate": 1.33 + by}, (840, 860), goal=goal))
        for by in (0.005, -0.005)
    )
    (verdict,) = verify(wanted.problem, drawn(wanted)).verdicts
    ends = (each.wavelength_nm[0, each.poles.x_share.argmin()] for each in (wet, dry))
    shift = (next(ends) - next(ends)).item() / 0.01
    value, uncertainty = (verdict.as_dict()[key] for key in ("value", "uncertainty"))
    assert verdict.met
    assert abs(value - shift / verdict.line.linewidth_nm) < uncertainty < 0.03 * value
    assert wanted.problem.objective.goal_values(response(wanted)) == pytest.approx(value, rel=0.02)


@torch.no_grad()
def test_the_slopes_of_the_field_and_of_the_sensitivity_follow_new_solves():
    def solved(radius):
        angle = torch.arange(48, dtype=torch.float64) * 2 * math.pi / 48
        hole = perforated(radius * torch.stack([angle.cos(), angle.sin()], 1))
        return solve(Structure.slab(hole, 0.37, 3.48, 1.33, 1.33, symmetry=C4V), (2.5, 2.7), 69, 5)

    def slopes(found, step):
        field = found.probed("fill").at_frequencies(tensor([[2.59], [2.59]])).form("x")
        figures = torch.cat([field, (found.poles.q * found.cover_shifts())[:, :1]], 1)
        return (figures.log().diff(dim=0)[0] / step).tolist()

    solution, none = solved(0.25), tensor([0])
    areas = torch.full((1, 48), -0.5 * math.pi / 48, dtype=torch.float64)
    wider = Perturbations(solution.structure.patterns[0].rings, (areas,), none[None], none, none)
    true = slopes(respond([solved(0.2499), solved(0.2501)]), 2e-4)
    assert slopes(perturb(solution, 1, wider * 1e-9), 1e-9) == pytest.approx(true, rel=0.3)


@pytest.mark.parametrize("seed", range(12))
def test_the_squares_of_a_lone_goal_are_what_its_power_lacks(seed):
    pick = np.random.default_rng(seed).choice
    way, quantity = pick(["maximize", "minimize"]), pick(["transmission", "reflection"])
    goal = {
        str(way): str(quantity),
        "wavelength_nm": 400,
        "polarization": str(pick(["s", "p", "x", "left", "unpolarized"])),
        "analyzer": str(pick(["all", "same", "y"])),
        "order": [[0, 0], [-1, 0], "all"][seed % 3],
        "polar_deg": 15,
        "azimuth_deg": 30,
    }
    wanted = load(LINES | {"material": {"n": 2, "k": 0.1 * (seed % 2)}}, goal=goal)
    objective, found = wanted.problem.objective, response(wanted, 200)
    (target,) = wanted.target.goal
    matrix = found.under(target.principal).s_matrix(tensor([400]))
    power = matrix.power(quantity, target.polarization, target.analyzer, target.order).item()
    lacking = 1 - power if way == "maximize" else power
    assert objective.residuals(found).squares.item() == pytest.approx(100 * lacking)
    assert replace(objective, pull=0).residuals(found).squares == 0


def test_the_worst_beam_counts_and_the_verdict_names_its_angle():
    goal = {"maximize": "reflection", "wavelength_nm": [800, 900], "polar_deg": [0, 20]}
    grid, doubt = np.array([800.0, 900]), np.full((2, 2), 0.01)
    beams = [
        Spectrum(grid, np.array([[1, 1], [1, worst]]), doubt, angle)
        for angle, worst in ((0, 0.97), (10, 0.955), (20, 0.99))
    ]

    def verdict(**keys):
        return load(goal=goal | keys).target.verdicts(Observation({}, [beams]), (800, 900))[0]

    assert (
        verdict().met
        and verdict(at_least=0.94).met
        and verdict(at_least=0.96, statistic="mean").met
    )
    assert verdict().shortfall == pytest.approx(math.log(1 - 0.945))
    missed = verdict(at_least=0.95)
    assert "0.9550 ± 0.0100 at 900.00 nm and 10°, and must be at least 0.95" in missed.causes[0]
    assert verdict(**missed.wanted.accepting(missed)).met


def test_a_goal_on_q_takes_the_sharpest_line_that_is_in_place_and_can_be_seen():
    line = Resonance(850, 1000, 1, 0.5, 0.9, 0.01, 0.02, 0, 0)
    lines = [
        line,
        replace(line, q=2000),
        replace(line, q=9000, contrast=0.1),
        replace(line, q=9000, wavelength_nm=851),
    ]

    def verdicts(found, **keys):
        goal = {"maximize": "Q", "wavelength_nm": 850} | keys
        targets = load(goal=goal, resonance={"wavelength_nm": 850, "min_q": 1500}).target
        return targets.verdicts(Observation({NORMAL: found}, []), (800, 900))

    assert [(each.met, each.line.q) for each in verdicts(lines)] == [(True, 2000)] * 2
    assert verdicts(lines, wavelength_nm=[849, 852])[1].line.q == 9000
    assert "2000 ± 2.0%, and must be at least 1990" in verdicts(lines, at_least=1990)[1].causes[0]
    assert not verdicts([])[1].met


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({}, "one of maximize and minimize"),
        ({"maximize": "q", "minimize": "q"}, "one of maximize and minimize"),
        ({"maximize": "efficiency"}, r"goal\[1\].maximize: .*'sensitivity'"),
        ({"maximize": "reflection phase"}, "bound it with a mask"),
        ({"maximize": "reflection", "at_most": 0.5}, "at_least goes with maximize"),
        ({"maximize": "reflection", "at_least": 95}, "below 1"),
        ({"maximize": "absorption"}, "no material absorbs"),
        ({"maximize": "reflection", "order": [1, 0]}, "does not propagate"),
        ({"maximize": "field", "order": "all"}, "leave order"),
        ({"maximize": "q", "inside": "fill"}, "unknown key 'inside'"),
        ({"maximize": "q", "polar_deg": [0, 5]}, "one polar_deg"),
        ({"maximize": "q", "at_least": 1e9}, "past the limit"),
    ],
)
def test_a_goal_that_makes_no_sense_is_refused(keys, cause):
    with pytest.raises(qd.InputError, match=cause):
        load(goal={"wavelength_nm": 850} | keys)
