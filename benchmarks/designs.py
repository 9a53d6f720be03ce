"""Random rule-clean designs of every kind, each with a band around one of its lines."""

import contextlib
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

import inverse_design as qd
from inverse_design.fabrication.repair import Workshop
from inverse_design.fabrication.rules import violations
from inverse_design.fullwave.response import frequencies
from inverse_design.fullwave.solve import solve
from inverse_design.geometry.gds import as_exported
from inverse_design.geometry.lattice import SYMMETRIES, Cell
from inverse_design.geometry.layout import Layout
from inverse_design.geometry.pixels import random_levels
from inverse_design.geometry.space import HoleSpace
from inverse_design.recipe.diffraction import shortest_wavelength
from inverse_design.recipe.reading import revised, validated
from inverse_design.verify.verification import structure_of

# The pattern's index, and those that its surroundings may have.
CONTRASTS = {
    "weak": ((1.55, 1.8), [(1.444, 1.33), (1.444, 1.444), (1.444, 1.0)]),
    "medium": ((1.9, 2.5), [(1.444, 1.0), (1.0, 1.0), (1.444, 1.33)]),
    "strong": ((3.3, 4.0), [(1.444, 1.0), (1.0, 1.0), (1.75, 1.0)]),
}
THICKNESSES = {"thin": (0.05, 0.15), "usual": (0.15, 0.5), "thick": (0.5, 1.2)}  # in periods
_PATTERNS = [
    {"kind": "freeform", "symmetry": "none"},
    {"kind": "freeform", "symmetry": "mirror-xy"},
    {"kind": "phc", "hole": "circle"},
    {"kind": "phc", "hole": "rectangle"},
    {"kind": "freeform", "symmetry": "c4v"},
    {"kind": "phc", "pillar": "ellipse"},
    {"kind": "phc", "pillar": "tilted-bars", "lattice": "rectangular"},
    {"kind": "freeform", "symmetry": "mirror-xy", "lattice": "rectangular"},
    {"kind": "phc", "hole": "smooth", "symmetry": "mirror-xy"},
    {"kind": "phc", "hole": "ellipse", "lattice": "hexagonal"},
    {"kind": "freeform", "symmetry": "mirror-x"},
]
_WANTED_Q = np.geomspace(10, 1e6, 7)
_DRAWS, _NEAR_Q = 5, 3.0  # the first with a line this near the wanted Q is taken, or the nearest
_LINELESS = 100  # draws, after which one without a line will do: thin, weak pillars guide nothing
_MASK = {"quantity": "transmission", "max": 0.001}  # surely missed, so the ladder stops soonest


@dataclass(frozen=True)
class Case:
    recipe: qd.Recipe
    layout: Layout
    thickness: int
    groups: tuple[str, ...]


def random_case(number: int) -> Case:
    random = np.random.default_rng([8, number])
    while True:
        with contextlib.suppress(qd.InputError):  # a cell that is past the limits
            return _case(number, random)


@torch.no_grad()
def _case(number: int, random: np.random.Generator) -> Case:
    """The kinds take turns, in cycles of unlike lengths."""
    contrast, depth = list(CONTRASTS)[number % 3], list(THICKNESSES)[number // 3 % 3]
    pattern, wanted = _PATTERNS[number % len(_PATTERNS)], _WANTED_Q[number % len(_WANTED_Q)]
    at_threshold, layered = number % 4 == 0, number % 5 == 4
    found: list[tuple] = []
    lineless = 0
    while len(found) < _DRAWS and not any(miss < math.log(_NEAR_Q) for miss, *_ in found):
        device = _device(pattern, contrast, depth, layered, random)
        recipe = _recipe(device, random)
        layout, thickness = as_exported(_layout(recipe, wanted, random)), device["thickness_nm"]
        if violations(layout, recipe) or not 0.01 < layout.material.area / layout.box.area < 0.999:
            continue
        edge = shortest_wavelength(recipe.device, *layout.cell.size)
        span = (1.001 * edge, 1.05 * edge) if at_threshold else (1.01 * edge, 1.8 * edge)
        structure = structure_of(layout, thickness, recipe.device)
        poles = solve(structure, frequencies(span, layout.period), 69, 8).poles
        if len(poles.q):
            miss, line = (poles.q / wanted).log().abs().min(0)
            at = 2 * math.pi * layout.period / float(poles.omega.real[line])
            band = (edge, 1.1 * edge) if at_threshold else (max(at / 1.05, edge), at * 1.05)
            found.append((float(miss), recipe, layout, thickness, band))
        elif (lineless := lineless + 1) > _LINELESS:
            found.append((math.inf, recipe, layout, thickness, (edge, 1.1 * edge)))
    _, recipe, layout, thickness, band = min(found, key=lambda each: each[0])
    band = math.ceil(100 * band[0]) / 100, round(band[1], 2)
    mask = _MASK | {"wavelength_nm": band}
    recipe = revised(recipe, band={"wavelength_nm": band}, target={"mask": [mask]})
    mirrors = layout.symmetry.mirror_x + layout.symmetry.mirror_y
    groups = (
        f"{contrast} contrast",
        f"{depth} layer",
        ("no mirror", "one mirror", "two mirrors")[mirrors],
        *["at a threshold"] * at_threshold,
        *["loss and a film"] * layered,
    )
    return Case(recipe, layout, thickness, groups)


def _device(
    pattern: dict, contrast: str, depth: str, layered: bool, random: np.random.Generator
) -> dict:
    indices, surroundings = CONTRASTS[contrast]
    period, index = int(random.integers(600, 1000)), round(random.uniform(*indices), 3)
    if "pillar" in pattern or pattern["kind"] == "freeform":  # loose pieces need a substrate
        surroundings = [each for each in surroundings if each[0] > 1]
    substrate, superstrate = surroundings[random.integers(len(surroundings))]
    device = pattern | {
        "period_nm": period,
        "thickness_nm": round(period * math.exp(random.uniform(*np.log(THICKNESSES[depth])))),
        "material": {"n": index, "k": layered * 10 ** random.uniform(-6, -2)},
        "substrate": substrate,
        "superstrate": superstrate,
    }
    if pattern.get("lattice") == "rectangular":
        device["period_y_nm"] = round(period * random.uniform(0.6, 0.95))
    if layered:
        device["below"] = [{"material": index, "thickness_nm": int(random.integers(10, 150))}]
    return device


def _recipe(device: dict, random: np.random.Generator) -> qd.Recipe:
    rule = int(random.integers(40, 80))
    tables = {
        "device": device,
        "band": {"wavelength_nm": [2 * device["period_nm"], 3 * device["period_nm"]]},
        "fabrication": {"min_width_nm": rule, "min_gap_nm": rule},
    }
    return validated(tables, Path("random.toml"))


def _layout(recipe: qd.Recipe, wanted_q: float, random: np.random.Generator) -> Layout:
    device = recipe.device
    if device.kind == "phc":
        space = HoleSpace(recipe)
        point = random.uniform(0.02, 0.98, (1, space.dimension))
        if wanted_q > 1e4:  # small holes and slight tilts radiate least
            point[0, 2 if device.pillar else 0 :] **= 3
        vertices = space.vertices(space.designs(torch.tensor(point)))
        return space.layout(space.rounded(point, vertices)[0])
    workshop, symmetry = Workshop(recipe), SYMMETRIES[device.symmetry]
    cell = Cell.of(device, device.periods[0], device.periods_y[0]).on_grid()
    generator = torch.Generator().manual_seed(int(random.integers(2**31, 2**32)))
    solid = random_levels(1, workshop.pixels, symmetry, generator, cell.lattice)[0].numpy() > 0
    return workshop.made(workshop.level(solid, cell, symmetry), cell)[1]
