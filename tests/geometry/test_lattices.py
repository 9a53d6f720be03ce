"""Other lattices, pillars and several shapes, from the recipe to the exported file."""

from dataclasses import replace
from pathlib import Path

import klayout.db as kdb
import numpy as np
import pytest
import torch
from shapely import affinity

import inverse_design as qd
from inverse_design.analysis.verification import verify
from inverse_design.fabrication.space import DesignSpace
from inverse_design.geometry.designs import Design
from inverse_design.geometry.lattice import SYMMETRIES, Cell
from inverse_design.geometry.layout import Layout
from inverse_design.geometry.motif import fit_motif
from inverse_design.geometry.pixels import random_levels
from inverse_design.models.choice import surrogate_for
from inverse_design.models.data import make_dataset, network_map
from inverse_design.models.library import domain_of
from inverse_design.optimise.drafts import Drafts
from inverse_design.optimise.edges import Polisher, Stage
from inverse_design.optimise.state import Counts, Draft
from inverse_design.optimise.task import Task
from inverse_design.physics.response import frequencies
from inverse_design.runtime.executor import Executor
from inverse_design.solver.batch import respond
from inverse_design.solver.solve import solve
from surrogate.dataset import augmented
from tests.io.test_export import region
from tests.support import (
    SOI,
    design_of,
    design_rules,
    disc,
    klayout_faults,
    klayout_region,
    recipe,
    rules_broken,
    saved_gds,
    slab_a,
    tensor,
    with_holes,
)

HEXAGONAL = {"lattice": "hexagonal"}
RECTANGULAR = {"lattice": "rectangular", "period_y_nm": [500, 700]}
LINE = {"wavelength_nm": 1550, "q": 200}


def honeycomb(period, radius=150):
    cell = Cell(period, 0, True).on_grid()
    return Layout.wrapped(cell, disc(0, 0, radius) | disc(cell.x / 2, cell.y / 2, radius)).inverted


@pytest.mark.parametrize(
    "device",
    [
        *(HEXAGONAL | {"hole": name} for name in ("circle", "ellipse", "rectangle", "smooth")),
        *(
            RECTANGULAR | {"pillar": name}
            for name in ("circle", "ellipse", "smooth", "tilted-bars")
        ),
        {"hole": ["circle", "rectangle", "ellipse"]},
        HEXAGONAL | {"pillar": ["circle", "circle"]},
    ],
    ids=str,
)
def test_rounded_motifs_keep_the_rules_and_their_mirrors_even_at_the_cubes_walls(device):
    rules = {"min_width_nm": 70, "min_gap_nm": 90}
    wanted = recipe(**device, period_nm=[600, 800], substrate=1.45, rules=rules, targets=[LINE])
    space, random = DesignSpace(wanted.device, wanted.fabrication), np.random.default_rng(0)
    for point in random.uniform(-0.3, 1.3, (6, space.dimension)).clip(0, 1):
        point = space.whole_nanometres(point)[0][None]
        design = space.designs(torch.tensor(point))
        fine = space.finely(point[0])
        (layout,) = fine.design(fine.rounded(point)[0]).layouts
        Path("cell.gds").write_bytes(saved_gds(layout))
        assert not rules_broken(layout, wanted)
        assert klayout_faults("cell.gds", layout.cell.size, 70, 90) == (0, 0)
        assert layout.symmetry.includes(space.symmetry)
    assert abs(fit_motif(space.layers[0].motif, layout)[0, 0] - design.patterns[0]).min() < 0.7


@pytest.mark.parametrize("period", [702, 703])
def test_a_hexagonal_lattice_of_round_holes_is_isotropic(period):
    wanted = recipe(**HEXAGONAL, period_nm=period, band=(1300, 1600))
    lines = verify(wanted.problem, design_of(honeycomb(period)))
    one, other = (each for each in lines.resonances if 20 < each.q < 1e4)
    assert {round(one.x_share), round(other.x_share)} == {0, 1}
    assert one.wavelength_nm == pytest.approx(other.wavelength_nm, abs=0.7)
    assert one.q == pytest.approx(other.q, rel=0.03)


def test_a_hexagonal_lattice_solves_as_its_rectangular_cell_does():
    layout, grid = honeycomb(702), np.linspace(1300, 1700, 40)
    cells = HEXAGONAL, {"lattice": "rectangular", "period_y_nm": 1216}
    one, other = (qd.scattering(recipe(**keys, period_nm=702), layout, grid) for keys in cells)
    assert np.sqrt(np.mean(abs(one - other) ** 2)) < 0.005


def test_two_square_cells_are_one_rectangular_cell():
    double = Layout.wrapped(Cell(600, 1200), disc(300, 300, 150) | disc(300, 900, 150)).inverted
    grid = np.linspace(1400, 1700, 40)
    one = qd.scattering(recipe(), slab_a(), grid)
    two = qd.scattering(recipe(lattice="rectangular", period_y_nm=1200), double, grid)
    assert np.sqrt(np.mean(abs(one - two) ** 2)) < 0.005


def test_a_hexagonal_cell_is_read_back_exported_and_refused_if_it_is_not_hexagonal():
    wanted = recipe(**HEXAGONAL, period_nm=[650, 750])
    Path("cell.gds").write_bytes(saved_gds(honeycomb(702)))
    result = qd.simulate(wanted, "cell.gds")
    assert klayout_region(result.folder / "design.gds").bbox() == kdb.Box(0, 0, 702, 1216)
    for path in qd.export(result.folder, "gds,dxf", array=(8, 7)):
        centres = {(h.bbox().center().x, h.bbox().center().y) for h in region(path).holes().each()}
        assert {
            (351 * i, 608 * j) for i in range(1, 16) for j in range(1, 14) if (i + j) % 2 == 0
        } <= centres
    lone = Layout.wrapped(Cell(702, 1216), disc(351, 608, 150)).inverted
    with pytest.raises(qd.InputError, match="half of each side"):
        qd.simulate(wanted, lone)


def test_a_hexagonal_period_may_be_longer_before_it_diffracts():
    wanted, light = recipe(**HEXAGONAL, period_nm=1614), 1400  # 1614 is 1400 x 2 / √3
    for wavelength, diffracts in ((light + 1, False), (light - 5, True)):
        answer = qd.solve(wanted, {"radius_nm": 400}, wavelength, orders=45)
        lost = answer.power("transmission", "x", "all") - answer.power("transmission", "x")
        assert (lost > 1e-6) == diffracts


def test_a_real_map_is_solved_in_its_rectangular_cell():
    path = Path(__file__).parents[3] / "shared/samples/maps/device1.csv"
    if not path.exists():
        pytest.skip("the sample is absent")
    wanted = recipe(lattice="rectangular", period_nm=1371, period_y_nm=525, band=(2000, 2100))
    s = qd.scattering(wanted, path, [2050], orders=121)[0]
    assert s.conj().T @ s == pytest.approx(np.eye(4), abs=1e-8)


@pytest.mark.parametrize("symmetry", ["none", "mirror-y", "mirror-xy"])
@pytest.mark.parametrize("device", [HEXAGONAL, RECTANGULAR], ids=["hexagonal", "rectangular"])
def test_free_form_is_made_and_polished_on_other_lattices(device, symmetry):
    mask = {"quantity": "reflection", "wavelength_nm": [1500, 1600], "min": 0.9}
    wanted = recipe(**SOI | device | {"period_nm": [701, 760]}, masks=[mask])
    repairer, mirrors = design_rules(wanted), SYMMETRIES[symmetry]
    cell = Cell.of(wanted.device, 731, 600).on_grid()
    generator = torch.Generator().manual_seed(1)
    solid = random_levels(1, 96, mirrors, generator, cell.lattice)[0].numpy() > 0
    level, layout = repairer.repair(repairer.level(solid, cell, mirrors), cell)
    Path("cell.gds").write_bytes(saved_gds(layout))
    assert klayout_faults("cell.gds", cell.size, 60, 60) == (0, 0)
    assert np.mean((layout.coverage(solid.shape) > 0.5) == solid) > 0.9
    assert layout.repeats_at_centre(1) == cell.centred

    polisher = Polisher(Task(wanted.problem), Drafts(wanted.problem), Counts())

    def solved(draft):
        return polisher.solve(Stage(69, 0.003, 0.5, 0, 0), draft)

    here = solved(Draft([level.values.tolist()], mirrors, level.lattice, 731, [220]))
    proposal = here.proposal(0.1)
    gained = here.squares - solved(proposal.point).squares
    assert gained == pytest.approx(here.squares - proposal.squares, rel=0.15)


@pytest.mark.parametrize("device", [HEXAGONAL, RECTANGULAR], ids=["hexagonal", "rectangular"])
def test_a_mirrored_training_sample_is_the_mirrored_patterns_own(device, monkeypatch):
    wanted = recipe(
        **SOI | device | {"period_nm": 702, "period_y_nm": 600}
        if "period_y_nm" in device
        else SOI | device | {"period_nm": 702}
    )
    cell = Cell.of(wanted.device, 702, 600).on_grid()
    shape = disc(100, 100, 90) | disc(220, 130, 70) | disc(80, 210, 50)
    shape = shape | affinity.translate(shape, 351, 608) if cell.centred else shape
    data = make_dataset(None, domain_of(wanted.problem, SOI["band"]), 1, 9, 0, Executor(1))

    def sample(x, y):
        layout = Layout.wrapped(cell, affinity.scale(shape, x, y, origin=(0, 0)))
        s = torch.tensor(qd.scattering(wanted, layout, [1550], orders=45))
        return replace(
            data, maps=network_map(layout.pattern, cell.centred)[None], scattering=s[None]
        )

    plain = sample(1, 1)
    for choice, signs in (([0, 1, 0], (-1, 1)), ([1, 0, 0], (1, -1))):
        monkeypatch.setattr(
            torch,
            "rand",
            lambda *size, c=choice, **_: tensor(c) if size == (3,) else torch.zeros(size),
        )
        turned, true = augmented(plain), sample(*signs)
        assert (turned.scattering - true.scattering).abs().max() < 1e-3
        ratio = torch.fft.fft2(turned.maps)[0, :2, :2] / torch.fft.fft2(true.maps)[0, :2, :2]
        shift = ratio[1, 0] ** torch.arange(2)[:, None] * ratio[0, 1] ** torch.arange(2)
        assert (ratio - shift).abs().max() < 0.05
        assert (ratio.abs() - 1).abs().max() < 0.05


@pytest.mark.parametrize(
    "stack",
    [
        {
            "material": "Si",
            "substrate": "Si",
            "below": [{"material": "SiO2", "thickness_nm": 2000}],
        },
        {"material": {"n": 3.48, "k": 0.01}},
        {
            "below": [
                {"material": "SiO2", "thickness_nm": 900},
                {"material": "Au", "thickness_nm": 200},
            ]
        },
    ],
    ids=["wafer", "loss", "mirror"],
)
def test_the_shipped_model_serves_what_lies_beyond_its_own_stack(stack):
    wanted, layout = recipe(**SOI | stack), with_holes(880, disc(440, 440, 200))
    surrogate, design = (
        surrogate_for(wanted.problem, None),
        Design.of(wanted.device, [layout], [220]),
    )
    assert surrogate.is_quick
    predicted = surrogate.of_design(design)
    solution = solve(design.structure(wanted.device), frequencies(SOI["band"], 880), 441, 40)
    true, grid = respond([solution]), torch.linspace(1450, 1650, 100).double()
    zero_orders = true.scattering(grid)[..., :4, :]
    assert (predicted.scattering(grid) - zero_orders).abs().square().mean() < 5e-3
    assert len(solution.poles.omega)
    for pole in solution.poles.omega:
        assert (predicted.poles.omega - pole).abs().min() < 0.003 * pole.real


def test_training_data_stay_below_diffraction_where_both_periods_vary():
    wanted = recipe(**SOI | RECTANGULAR | {"period_nm": [600, 900], "period_y_nm": [900, 1000]})
    data = make_dataset(None, domain_of(wanted.problem, SOI["band"]), 6, 9, 0, Executor(1))
    on_axis = data.scattering[data.omega.imag == 0]
    assert (on_axis.mH @ on_axis - torch.eye(4)).abs().max() < 1e-6
