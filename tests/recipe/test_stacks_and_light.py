"""Layers, gratings, sizes by name and light, as recipes state them."""

import itertools
import math
import subprocess
import sys

import numpy as np
import pytest

import inverse_design as qd
from inverse_design.geometry.device import SHAPES, TILTED_BARS
from inverse_design.geometry.lattice import SYMMETRIES
from inverse_design.geometry.motif import Motif
from inverse_design.physics.light import Light
from inverse_design.recipe.reading import revised
from inverse_design.recipe.variation import Variation
from tests.support import DATA, SLAB_A

NEW = ["chiral_bilayer", "deflector", "grating_mirror", "tilted_notch", "wide_absorber"]
UNIAXIAL = {"x": 2.21, "y": 2.21, "z": "SiO2"}
LINES = {"kind": "grating", "period_nm": 400, "thickness_nm": 100, "material": 2, "substrate": 1.5}
STACK = {
    "period_nm": 800,
    "substrate": 1.45,
    "layer": [
        {"thickness_nm": 2, "material": 1.5},
        {"kind": "phc", "thickness_nm": [100, 200], "material": UNIAXIAL, "radius_nm": [80, 260]},
        {"thickness_nm": [20, 50], "material": "air"},
        {"kind": "grating", "lines": 2, "thickness_nm": 90, "material": 3, "sidewall_deg": 5},
    ],
}


def tables(device=LINES, *masks, **more):
    at = {"quantity": "transmission", "wavelength_nm": 532}
    target = {"mask": [at | each for each in masks]}
    return {"device": device, "band": {"wavelength_nm": [500, 700]}, "target": target} | more


def load(*arguments, **more):
    return qd.load_recipe(tables(*arguments, **more))


def test_the_acceptance_recipes_load_without_torch():
    script = (
        "import sys, inverse_design as qd\n"
        "for recipe in map(qd.load_recipe, sys.argv[1:]):\n"
        "    assert qd.load_recipe(recipe.as_dict()).identity == recipe.identity\n"
        "assert 'torch' not in sys.modules"
    )
    paths = [DATA / "acceptance" / f"{name}.toml" for name in NEW]
    subprocess.run([sys.executable, "-c", script, *paths], check=True)


def test_each_patterned_layer_is_a_device_of_its_own():
    device = load(STACK | {"superstrate": 1.33}).device
    holes, lines = device.patterned
    assert [each.thicknesses for each in device.layers] == [(2, 2), (100, 200), (20, 50), (90, 90)]
    assert (holes.shapes, holes.bounds, holes.fill.n) == (
        ("circle",),
        {"radius_nm": (80, 260)},
        1.33,
    )
    assert (lines.lines, lines.sidewall_deg, lines.bounds, lines.periods) == (2, 5, {}, (800, 800))
    assert holes.material.axes[2].n == pytest.approx(1.458, abs=1e-3)  # Malitson, at 600 nm
    assert not device.is_grating


def test_a_layer_is_a_membrane_only_if_neither_neighbour_holds_it():
    layers = STACK["layer"]
    none = [layers[0] | {"thickness_nm": 0}, *layers[1:]]
    for kept, loose in (
        (layers, [False, False]),
        (layers[1:], [True, False]),
        (none, [True, False]),
    ):
        device = load(STACK | {"layer": kept}).device
        assert [each.is_membrane for each in device.patterned] == loose


def test_both_ways_to_write_a_stack_give_the_same_layers():
    films = [{"material": n, "thickness_nm": 10 * n} for n in (2, 3, 4, 5)]
    flat = load(LINES | {"above": films[1::-1], "below": films[2:]}).device
    own = {key: LINES[key] for key in ("kind", "thickness_nm", "material")}
    listed = load({"period_nm": 400, "substrate": 1.5, "layer": [*films[:2], own, *films[2:]]})
    for device in (flat, listed.device, flat.at(600), listed.device.at(600)):
        found = [(each.kind, each.thickness_nm, each.material.n) for each in device.layers]
        assert found == [
            (None, 20, 2),
            (None, 30, 3),
            ("grating", 100, 2),
            (None, 40, 4),
            (None, 50, 5),
        ]


@pytest.mark.parametrize("symmetry", SYMMETRIES)
def test_a_recipe_knows_the_sizes_by_the_names_that_results_give_them(symmetry):
    rows = [["circle", "smooth", "rectangle"]] * (symmetry in ("none", "mirror-y"))
    for hole in [*SHAPES, *rows, *[TILTED_BARS] * (symmetry in ("none", "mirror-x"))]:
        device = load(SLAB_A | {"hole": hole, "symmetry": symmetry}).device
        names = Motif.of(device).size_names
        assert device.names_of_sizes(symmetry) == names
        given = SLAB_A | {"hole": hole, "symmetry": symmetry} | dict.fromkeys(names, 50)
        assert load(given).device.bounds == dict.fromkeys(names, (50, 50))


def test_a_target_follows_the_light_unless_it_has_keys_of_its_own():
    light = {"polar_deg": 10, "From": "Substrate"}
    wanted = load(LINES, {"min": 0.5}, {"min": 0.4, "polar_deg": 0}, light=light)
    for recipe, angles in ((wanted, [10, 0]), (revised(wanted, light={"polar_deg": 20}), [20, 0])):
        assert [each.principal.polar_deg for each in recipe.target.mask] == angles
        assert {each.side for each in recipe.target.mask} == {"substrate"}


@pytest.mark.parametrize(("polar", "half"), [(0, 10), (3, 20), (-40, 30)])
def test_a_cones_rays_have_the_moments_of_a_uniform_cap(polar, half):
    (beam,) = Light(polar_deg=polar, azimuth_deg=25, cone_deg=half).beams()
    sines, weights = np.array([ray.sines for ray, _ in beam]), [weight for _, weight in beam]
    cos, tilt = math.cos(math.radians(half)), math.sin(math.radians(polar))
    axis = tilt * np.array([math.cos(math.radians(25)), math.sin(math.radians(25))])
    along = (1 + cos + cos**2) / 3  # the mean squared cosine from the axis
    assert sum(weights) == pytest.approx(1)
    assert weights @ sines == pytest.approx(axis * (1 + cos) / 2, abs=1e-12)
    spread = along * tilt**2 + (1 - along) * (2 - tilt**2) / 2
    assert weights @ (sines**2).sum(1) == pytest.approx(spread)


def test_a_range_of_angles_holds_its_ends_and_a_finer_one_the_coarser():
    light = Light(polar_deg=[-5, 40])
    assert (light.angles()[0], light.angles()[-1]) == (-5, 40)
    assert max(np.diff(light.angles())) <= 10
    assert light.angles(2)[::2] == pytest.approx(light.angles())


FIRST = {"order": [1, 0], "min": 0.6}
WIDE = LINES | {"period_nm": 900}


def thirds(least):
    return [FIRST | {"order": order, "min": least} for order in (-1, 0, 1)]


def test_masks_may_share_out_all_the_light():
    whole = FIRST | {"order": "all", "min": 0.99}
    assert len(qd.load_recipe(tables(WIDE, *thirds(1 / 3), whole)).target.all) == 4


def test_one_number_is_an_order_along_x():
    short, pair = (qd.load_recipe(tables(WIDE, FIRST | {"order": e})) for e in (-1, [-1, 0]))
    assert short == pair
    tilted = qd.solve(short, {"width_nm": 400}, 532, 10, orders=21)
    ahead, behind = (tilted.power("transmission", order=(m, 0)) for m in (1, -1))
    assert tilted.power("transmission", order=-1) == behind != ahead


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (tables(LINES | {"substrate": 1}, FIRST), r"order \(1, 0\) does not propagate .* 532 nm"),
        (tables(LINES | {"substrate": 1}, {"order": [1, 0], "max": 0.1}), "does not propagate"),
        (tables(LINES, FIRST | {"wavelength_nm": [532, 650]}), "does not propagate .* 650 nm"),
        (tables(LINES, FIRST | {"polar_deg": [0, 40]}), "532 nm and 10°"),
        (tables(LINES, {"min": 0.1, "from": "substrate", "polar_deg": 43}), "totally reflected"),
        (tables(WIDE, FIRST | {"order": [0, 1]}), r"no order \(0, 1\)"),
        (tables(SLAB_A | {"lattice": "hexagonal"}, FIRST), "even sum"),
        (tables(WIDE | {"symmetry": "mirror-x"}, FIRST), "half at most"),
        (tables(WIDE, FIRST, FIRST | {"order": [-1, 0]}), "together they are above 1"),
        (
            tables(WIDE, *thirds(0.35)),
            r"mask\[1\]: together with .*\[2\], .*\[3\] it needs a power",
        ),
        (tables(LINES, FIRST | {"order": [0.5, 0]}), "two whole numbers"),
        (tables(LINES, FIRST | {"quantity": "absorption"}), "leave order out"),
        (tables(WIDE, {"quantity": "absorption", "min": 0.5}), "no material absorbs"),
        (
            tables(
                LINES,
                {"polarization": "s", "polar_deg": [0, 20], "min": 0.9},
                {"polarization": "y", "polar_deg": 15, "max": 0.1},
            ),
            "contradicts",
        ),
        (
            tables(
                LINES,
                {"quantity": "reflection-phase", "min": 0, "max": 9},
                light={"cone_deg": 2},
            ),
            r"mask\[1\]: a cone has no one phase",
        ),
        (tables(light={"polar_deg": 90}), "light: .*limit of 89"),
        (tables(LINES, {"min": 0.1, "cone_deg": 20}, light={"polar_deg": 80}), "reach 100°"),
        (tables(light={"polar_deg": [20, 10]}), r"light.polar_deg: must be \[low, high\]"),
        (tables(light={"from": "top"}), "light.from: .*substrate"),
        (tables(LINES | {"substrate": "Au"}, light={"from": "substrate"}), "through a metal"),
        (
            tables(
                light={"polar_deg": [0, 5]}, target={"resonance": {"wavelength_nm": 600, "q": 50}}
            ),
            r"resonance\[1\]: .*one polar_deg",
        ),
        (tables(LINES | {"lines": 33}), "device.lines: .* 32"),
        (tables(LINES | {"lines": 4}, {"min": 0.5}), "period of at least 488"),
        (tables(LINES | {"symmetry": "c4v"}), "quarter turn"),
        (tables(LINES | {"lattice": "hexagonal"}), "one period"),
        (tables(LINES | {"period_nm": 50_000}), "200 wavelengths, past the limit"),
        (tables(LINES | {"radius_nm": 100}), "no size 'radius_nm'; its sizes are width_nm"),
        (tables(LINES | {"width_nm": [0.1, 0.2]}), "width_nm: .*micrometres"),
        (tables(SLAB_A | {"lines": 2}), "lines applies only"),
        (tables(LINES | {"material": {"x": 2, "y": 2}}), "x, y and z"),
        (tables(LINES | {"material": {"name": "Si", "n": 3.9, "k": 0}}), "not those of Si"),
        (tables(LINES | {"material": [2, 2, 3]}), "anisotropic"),
        (tables(LINES | {"material": UNIAXIAL | {"x": UNIAXIAL}}), "one isotropic"),
        (tables(LINES | {"substrate": UNIAXIAL | {"x": 2}}), "same along x and y.*film"),
        (tables(STACK | {"thickness_nm": 100}), "belongs to each layer"),
        (tables(STACK | {"layer": STACK["layer"][:1]}), "give one of them a kind"),
        (tables(STACK | {"layer": STACK["layer"] * 26}), "at most 100"),
        (tables(STACK | {"layer": [STACK["layer"][0] | {"fill": 1}]}), r"layer\[1\]: a film has"),
        (tables(STACK | {"layer": [{"kind": "phc", "material": 2}]}), r"\[1\].thickness_nm: req"),
    ],
    ids=itertools.count(),
)
def test_what_cannot_be_is_refused_with_the_cause(given, cause):
    with pytest.raises(qd.InputError, match=cause):
        qd.load_recipe(given)


@pytest.mark.parametrize(
    "given",
    [
        tables(LINES | {"substrate": 1, "period_nm": [400, 540]}, FIRST),
        tables(LINES | {"substrate": 1}, FIRST | {"order": [-1, 0], "polar_deg": 20}),
        tables(LINES, {"min": 0.1, "from": "substrate", "polar_deg": 41}),
        tables(LINES, {"min": 0.9}, {"max": 0.1, "polar_deg": 5}),
        tables(WIDE, FIRST, {"max": 0.1}),
        tables(WIDE, FIRST, {"order": "all", "min": 0.9}),
        tables(WIDE, {"max": 0.1}, {"quantity": "reflection", "max": 0.1}),
        tables(LINES | {"below": {"material": 1.45, "thickness_nm": 50_000}}),
        tables(STACK | {"layer": [*STACK["layer"], {"material": 2, "thickness_nm": 0}]}),
    ],
    ids=itertools.count(),
)
def test_what_can_be_is_accepted_and_read_back_the_same(given):
    wanted = qd.load_recipe(given)
    assert qd.load_recipe(wanted.as_dict()).identity == wanted.identity


@pytest.mark.parametrize(
    ("key", "value", "read"),
    [
        ("polar_deg", 7, lambda recipe: recipe.target.mask[0].polar_deg),
        ("from", "substrate", lambda recipe: recipe.light.side),
        ("radius_nm", 99, lambda recipe: recipe.device.patterned[0].bounds["radius_nm"][1]),
        ("gap_1_nm", 70, lambda recipe: recipe.device.patterned[1].bounds["gap_1_nm"][0]),
        ("layer[3].thickness_nm", 33, lambda recipe: recipe.device.layers[2].thickness_nm),
        ("material.x.k", 0.1, lambda recipe: recipe.device.layers[1].material.axes[0].k),
        ("material.z", 2, lambda recipe: recipe.device.layers[1].material.axes[2].n),
        ("layer[4].sidewall_deg", -3, lambda recipe: recipe.device.patterned[1].sidewall_deg),
    ],
    ids=itertools.count(),
)
def test_every_new_key_can_be_swept(key, value, read):
    given = tables(STACK, {"min": 0.5})
    assert read(Variation(qd.load_recipe(given), key, given).at(value)) == value


@pytest.mark.parametrize("header", ["Tx,Ty,Ts,Tp", "Rs,Rp,T (TE),T (TM)"])
def test_s_and_p_are_told_apart_in_a_spectrums_file(header, tmp_path):
    (path := tmp_path / "s.csv").write_text(f"nm,{header}\n500,0,0,0.2,0.3\n600,0,0,0.2,0.3")
    for light, value in (("s", 0.2), ("p", 0.3)):
        spectrum = {"file": path, "quantity": "transmission", "polarization": light}
        assert load(target={"spectrum": spectrum}).target.spectrum[0].values == (value, value)
