"""The general model: against closed forms and the solver, and what holds whatever its weights."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import inverse_design as qd
from inverse_design.geometry.designs import Designs
from inverse_design.geometry.lattice import NO_SYMMETRY, TWO_MIRRORS, Cell
from inverse_design.geometry.pattern import Coverage
from inverse_design.geometry.structure import Structure
from inverse_design.models.choice import surrogate_for, why_no_surrogate
from inverse_design.physics.light import Direction
from inverse_design.physics.response import frequencies
from inverse_design.solver.solve import solve
from surrogate.general import GeneralModel
from tests.support import CIRCLE_MODEL, tensor

BAND = 1450, 1650
GRID = torch.linspace(*BAND, 41, dtype=torch.float64)
HOLES = {"kind": "phc", "period_nm": 800, "thickness_nm": 300, "material": 2.9, "substrate": 1.45}
MAPS = HOLES | {"kind": "freeform"}
FILM = {"material": 2.6, "thickness_nm": 120}
BILAYER = {
    "period_nm": 760,
    "substrate": 1.45,
    "layer": [
        {"kind": "phc", "pillar": "circle", "thickness_nm": 200, "material": 3.0},
        {"thickness_nm": 90, "material": 1.5},
        {"kind": "grating", "thickness_nm": 160, "material": 2.6},
    ],
}


def recipe(device, band=BAND, **tables):
    return {"device": device, "band": {"wavelength_nm": band}} | tables


def surrogate(device, band=BAND, **tables):
    loaded = qd.load_recipe(recipe(device, band, **tables))
    return surrogate_for(loaded.problem, loaded.model, band)


def blob(shift=0.0, skew=0.3, pixels=48):
    x = (torch.arange(pixels, dtype=torch.float64) + 0.5) / pixels * 2 * math.pi
    level = x[:, None].cos() + 0.7 * x.cos() + skew * (x[:, None] + 2 * x + 1).sin() + 0.5 + shift
    return (12 * level).sigmoid()


def maps(*patterns, thicknesses=(300,), period=800):
    sizes = [[period, period]] * len(patterns), [thicknesses] * len(patterns)
    return Designs(*map(tensor, sizes), (torch.stack(patterns),))


@pytest.mark.parametrize("polar", [0, 35])
def test_a_layer_without_a_pattern_is_a_film(polar):
    index, along = 2.9 + 0.02j, math.sin(math.radians(polar))
    simulator = surrogate(MAPS | {"material": {"n": index.real, "k": index.imag}})
    found = simulator(maps(torch.ones(8, 8))).under(Direction(polar)).s_matrix(GRID)
    top, inside, bottom = (np.sqrt(n**2 - along**2) for n in (1, index, 1.45))
    first, second = (top - inside) / (top + inside), (inside - bottom) / (inside + bottom)
    echo = second * np.exp(4j * np.pi * inside * 300 / GRID.numpy())
    airy = (first + echo) / (1 + first * echo)
    assert found.amplitude("reflection", "s")[0].numpy() == pytest.approx(airy, abs=2e-3)


@pytest.mark.parametrize(
    ("device", "geometry", "light"),
    [
        (HOLES | {"lattice": "hexagonal", "period_nm": 900}, {"radius_nm": 250}, {}),
        (MAPS | {"period_nm": 1100, "material": "TiO2"}, blob(pixels=96).round(), {}),
        (HOLES | {"below": [FILM]}, {"radius_nm": 220}, {"polar_deg": 25, "from": "substrate"}),
        (BILAYER, [{"radius_nm": 260}, {"width_nm": 450}], {}),
        (HOLES | {"kind": "grating"}, {"width_nm": 500}, {"polar_deg": 30, "azimuth_deg": 40}),
    ],
)
def test_it_agrees_with_the_solver_in_every_order(device, geometry, light):
    asked = recipe(device, light=light), geometry, GRID
    options = {"orders": 41 if device.get("kind") == "grating" else 121}, {"model": "surrogate"}
    ([(solved, _)],), ([(predicted, _)],) = (qd.solve(*asked, **each).beams for each in options)
    assert (predicted.with_ports(solved.ports).values - solved.values).abs().square().mean() < 1e-3


@pytest.mark.parametrize("direction", [Direction(), Direction(12, fixed_nm=1550), Direction(12)])
def test_its_poles_are_the_solvers(direction):
    simulator, pattern = surrogate(MAPS).with_symmetry(TWO_MIRRORS), blob(skew=0)
    parts = simulator.problem.device, [Coverage(pattern)], [300], Cell(800, 800), TWO_MIRRORS
    solved = solve(Structure.of(*parts), frequencies(BAND, 800), 121, 20, direction=direction).poles
    predicted = simulator(maps(pattern)).under(direction).poles[0]
    nearest = predicted[(predicted.omega - solved.omega[:, None]).abs().argmin(1)]
    assert len(solved.omega) >= 2
    assert nearest.omega.real.numpy() == pytest.approx(solved.omega.real.numpy(), rel=2e-3)
    assert nearest.q.numpy() == pytest.approx(solved.q.numpy(), rel=0.15)
    assert nearest.top_share.numpy() == pytest.approx(solved.top_share.numpy(), abs=0.03)


def test_a_pole_just_short_of_diffraction_is_found_once_and_has_its_gradient():
    device = HOLES | {"period_nm": 1010, "thickness_nm": 200, "material": 2.0}

    def lines(radius, **options):
        found = qd.solve(recipe(device), {"radius_nm": radius}, 1550, **options).resonances
        return torch.stack([found.wavelength_nm, found.q])

    radius = tensor(250).requires_grad_()
    solved, predicted = lines(250, orders=121), lines(radius, model="surrogate")
    assert 0 < solved[0, 0] - 1.45 * 1010 < 7
    assert predicted[0].tolist() == pytest.approx(solved[0].tolist(), abs=0.5)
    assert predicted[1].tolist() == pytest.approx(solved[1].tolist(), rel=0.05)
    ahead, behind = (lines(250 + by, orders=121)[0, 0].item() for by in (0.5, -0.5))
    assert torch.autograd.grad(predicted[0, 0], radius)[0] == pytest.approx(ahead - behind, 0.05)


@pytest.mark.parametrize("seed", range(3))
def test_any_weights_conserve_energy_and_are_causal_and_reciprocal(seed):
    network, generator = GeneralModel.new(seed=seed).network, torch.Generator().manual_seed(seed)
    for weights in network.parameters():
        weights += 0.05 * torch.randn(weights.shape, generator=generator)
    designs = maps(blob(0.2 * seed), period=1100)
    simulator = replace(surrogate(MAPS | {"period_nm": 1100}), network=network)
    response = simulator(designs)
    values = response.scattering(GRID)
    assert (
        values - surrogate(MAPS | {"period_nm": 1100})(designs).scattering(GRID)
    ).abs().max() > 0.05
    assert (values[..., :4, :] - values[..., :4, :].mT).abs().max() < 1e-5
    for lit in (response, response.under(Direction(20, 50, fixed_nm=1550))):
        values = lit.scattering(GRID)
        assert len(values[0, 0]) > 4
        assert (values.mH @ values - torch.eye(4)).abs().max() < 1e-5
    omega = 2 * math.pi * 800 / GRID[None] + 0.02j
    above = replace(surrogate(MAPS), network=network)(maps(blob())).at_frequencies(omega)
    assert torch.linalg.matrix_norm(above.values, 2).max() < 1


def test_turning_shifting_or_batching_a_pattern_changes_nothing_else():
    simulator, pattern = surrogate(MAPS), blob()
    found = simulator(maps(pattern, pattern.T, pattern.roll((8, 16), (0, 1)))).scattering(GRID)
    swapped = [1, 0, 3, 2]
    assert (found[1][:, swapped][..., swapped] - found[0]).abs().max() < 1e-3
    assert (found[2] - found[0]).abs().max() < 1e-3
    assert (simulator(maps(pattern)).scattering(GRID)[0] - found[0]).abs().max() < 1e-4


def test_mirrors_only_save_time_and_are_not_taken_on_trust():
    plain, mirrored = (surrogate(MAPS).with_symmetry(each) for each in (NO_SYMMETRY, TWO_MIRRORS))
    for designs in (maps(blob(skew=0)), maps(blob())):
        difference = plain(designs).scattering(GRID) - mirrored(designs).scattering(GRID)
        assert difference.abs().max() < 3e-3


def test_a_wide_band_is_served_in_windows_that_list_each_pole_once():
    band, designs = (1250, 1900), maps(blob(skew=0))
    wide, narrow = (surrogate(MAPS | {"symmetry": "mirror-xy"}, e)(designs) for e in (band, BAND))
    assert (wide.scattering(GRID) - narrow.scattering(GRID)).abs().square().mean() < 1e-4
    own, known = (each.resonances(0, BAND).wavelength_nm.numpy() for each in (wide, narrow))
    assert own == pytest.approx(known, abs=1)


@pytest.mark.parametrize(
    ("direction", "material"), [(Direction(), 2.9), (Direction(15, 30), {"n": 2.9, "k": 0.01})]
)
def test_gradients_match_finite_differences(direction, material):
    device = HOLES | {"material": material, "hole": "ellipse", "lattice": "rectangular"}
    simulator = surrogate(device | {"period_nm": [790, 810], "period_y_nm": [740, 760]})

    def figures(point):
        response = simulator(Designs(point[None, :2], point[None, 2:3], (point[None, 3:],)))
        response = response.under(direction)
        pole = (response.wavelength_nm[0] - 1550).abs().argmin()
        power = response.s_matrix(GRID[::4]).power("transmission", "x").mean()
        return torch.stack(
            [300 * power, response.wavelength_nm[0, pole], 100 * response.poles.q[0, pole].log()]
        )

    point, step = tensor([800, 750, 300, 230, 190]), tensor([0.5, -0.3, 0.4, 0.6, -0.2]) / 4
    slopes = torch.autograd.functional.jacobian(figures, point) @ step
    differences = (figures(point + step) - figures(point - step)) / 2
    assert slopes.numpy() == pytest.approx(differences.numpy(), rel=0.03, abs=2e-3)


def test_the_gradients_by_the_indices_are_the_solvers():
    def slopes(**options):
        indices = tensor([2.9, 1.33, 1.9]).requires_grad_()
        material, cover, film = indices
        device = {"material": material, "superstrate": cover, "below": [FILM | {"material": film}]}
        found = qd.solve(recipe(HOLES | device), {"radius_nm": 220}, 1450, **options)
        return torch.autograd.grad(found.power("transmission").sum(), indices)[0].numpy()

    assert slopes(model="surrogate") == pytest.approx(slopes(orders=221), rel=0.05)


def test_the_estimate_of_the_error_rises_at_a_line():
    response = surrogate(MAPS)(maps(blob()))
    lines = response.resonances(0, BAND)
    on_line = response.error(lines.wavelength_nm[lines.q.argmax()][None])
    assert 0 < 10 * response.error(GRID).median() < on_line


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"material": "Au"}, "a metal"),
        ({"substrate": "Ag"}, "a metal"),
        ({"material": 5.5}, "index is not from 1 to"),
        ({"material": {"n": 3, "k": 0.6}}, "k is above"),
        ({"material": {"x": 2.2, "y": 2.2, "z": 2.1}}, "anisotropic"),
        ({"sidewall_deg": 15}, "walls that lean"),
        ({"period_nm": 4000}, "a cell of so many wavelengths"),
        ({"thickness_nm": 6000}, "in depth"),
    ],
)
def test_outside_its_domain_there_is_no_surrogate(changes, cause):
    assert surrogate(HOLES | changes) is None
    assert cause in why_no_surrogate(qd.load_recipe(recipe(HOLES | changes)).problem)
    with pytest.raises(qd.InputError, match=f"model.folder: .*{cause}"):
        surrogate(HOLES | changes, model={"folder": "general"})


@pytest.mark.parametrize(
    ("device", "light", "cause"),
    [
        (HOLES, {"polar_deg": 10}, "light at an angle"),
        (BILAYER, {}, "several patterned layers"),
        (HOLES | {"kind": "grating"}, {}, "a grating"),
        (HOLES | {"period_nm": 1300}, {}, "higher orders"),
    ],
)
def test_a_network_of_one_stack_refuses_what_it_cannot_describe(device, light, cause):
    with pytest.raises(qd.InputError, match=f"device: this recipe has {cause}"):
        qd.dataset(recipe(device, light=light), samples=1)
    with pytest.raises(qd.InputError, match=f"model: this recipe has {cause}"):
        surrogate(device, light=light, model={"folder": str(CIRCLE_MODEL)})


def test_tuning_to_a_recipe_lowers_the_error_and_the_recipe_can_then_name_the_model():
    Path("bare").mkdir()
    for name, content in GeneralModel.new().files().items():
        Path("bare", name).write_bytes(content)
    holes = HOLES | {"period_nm": [780, 820], "material": 3.2}
    asked = recipe(holes, model={"folder": "bare"})
    result = qd.train(asked, "tuned", samples=10, orders=221, steps=12, workers=1)
    assert result.after < result.before
    assert "8 designs" in GeneralModel.load(Path("tuned")).card.trained_on
    own, bare = (surrogate(holes, model={"folder": name}).network for name in ("tuned", "bare"))
    assert own.bulk.weight.any()
    assert not bare.bulk.weight.any()
    with pytest.raises(qd.InputError, match="it holds another model"):
        qd.train(asked, "tuned", steps=5)
    with pytest.raises(
        qd.InputError, match="modes: it applies only where the source is a data set"
    ):
        qd.train(asked, modes=5)
    with pytest.raises(qd.InputError, match=r"a metal .* nothing to tune"):
        qd.train(recipe(holes | {"material": "Au"}))
    with pytest.raises(qd.InputError, match="score it on a recipe with `train RECIPE`"):
        qd.evaluate("tuned")
