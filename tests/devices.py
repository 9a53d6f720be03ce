"""One device of each kind, and how far its T and R are from fmmax's."""

import contextlib
import math
import tempfile

import numpy as np
import shapely
import torch
from shapely import affinity

import inverse_design as qd
from inverse_design.geometry.lattice import Cell
from inverse_design.geometry.layout import Layout
from inverse_design.physics.response import powers
from tests.fmmax_solver import fmmax_solver
from tests.stacks import Stack
from tests.support import disc, recipe, with_holes


def films(*pairs):
    return [{"material": material, "thickness_nm": length} for material, length in pairs]


def _bars():
    bar = affinity.rotate(shapely.box(-40, -170, 40, 170).buffer(50), 15)
    pair = affinity.translate(bar, 200, 300), affinity.translate(affinity.scale(bar, -1), 600, 300)
    return Layout.wrapped(Cell(800, 600), shapely.union_all(pair))


_HOLE = with_holes(700, disc(350, 350, 180))
_SOI = {"period_nm": 700, "material": "Si", "substrate": "SiO2", "band": (1200, 1900)}
_VISIBLE = {"material": "a-Si", "substrate": "SiO2", "band": (550, 800)}
# The recipe's keys, the layout, and wavelengths away from sharp lines.
DEVICES = {
    "lossy dispersive layer": (
        _VISIBLE | {"period_nm": 300, "thickness_nm": 80, "superstrate": "water"},
        with_holes(300, disc(150, 150, 80)),
        [610, 790],
    ),
    "three layers and a fill": (
        _SOI | {"above": films(("Si3N4", 120)), "below": films(("Si", 50)), "fill": "sapphire"},
        _HOLE,
        [1500, 1880],
    ),
    "thin oxide on a handle": (
        _SOI | {"substrate": "Si", "below": films(("SiO2", 300))},
        _HOLE,
        [1380, 1700],
    ),
    "back mirror": (_SOI | {"below": films(("SiO2", 300), ("Au", 30))}, _HOLE, [1400, 1700]),
    "rectangular, tilted bars": (
        _SOI | {"lattice": "rectangular", "period_nm": 800, "period_y_nm": 600},
        _bars(),
        [1500, 1700],
    ),
    "hexagonal": (
        _SOI | {"lattice": "hexagonal", "period_nm": 702},
        Layout.wrapped(Cell(702, 1216, True), disc(0, 0, 200) | disc(351, 608, 200)).inverted,
        [1300, 1700],
    ),
}


def differences(name, orders):
    """Of Tx, Rx, Ty and Ry at each wavelength, for fmmax with this many plane waves."""
    keys, layout, wavelengths = DEVICES[name]
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        wanted = recipe(**keys)
    (x, y), thickness = layout.cell.size, wanted.device.thicknesses[0]
    vectors = np.array([[x, 0], [x / 2, y / 2] if layout.cell.centred else [0, y]])
    places = (np.arange(350) + 0.5) / 350
    points = np.stack(np.meshgrid(places, places, indexing="ij"), -1) @ vectors % (x, y)
    density = shapely.contains_xy(layout.material, *points.transpose(2, 0, 1)).astype(float)
    fmmax, _ = fmmax_solver(density, thickness / x, Stack.of(wanted.device, x), orders, vectors / x)
    theirs = np.array([fmmax(2 * math.pi * x / at) for at in wavelengths])
    ours = qd.scattering(wanted, layout, wavelengths)
    return (powers(torch.tensor(ours)) - powers(torch.tensor(theirs))).abs().numpy()
