"""Recipes, shapes and outside checks that several test files use."""

import json
import os
import subprocess
import sys
from pathlib import Path

import klayout.db as kdb
import shapely
import torch
from typer.testing import CliRunner

import inverse_design as qd
from inverse_design.cli import app
from inverse_design.geometry.layout import Layout

DATA = Path(__file__).parent / "data"
Q200 = DATA / "acceptance" / "phc_q200.toml"
SLAB_A = {"kind": "phc", "period_nm": 600, "thickness_nm": 220, "material": 3.48, "substrate": 1}
SOI = {"kind": "freeform", "period_nm": 880, "substrate": 1.444, "band": (1450, 1650)}


def recipe_file(
    band=(1400, 1700), targets=(), rules=None, search=None, masks=(), spectra=(), **device
):
    """Slab A's stack, with changes, written to the working folder."""
    tables = [
        ("[device]", SLAB_A | device),
        ("[band]", {"wavelength_nm": band} if band else {}),
        *(("[[target.resonance]]", target) for target in targets),
        *(("[[target.mask]]", target) for target in masks),
        *(("[[target.spectrum]]", target) for target in spectra),
        ("[fabrication]", rules or {}),
        ("[search]", search or {}),
    ]
    lines = [
        line
        for header, keys in tables
        for line in (header, *(f"{key} = {json.dumps(value)}" for key, value in keys.items()))
    ]
    path = Path("recipe.toml")
    path.write_text("\n".join(lines))
    return path


def recipe(*arguments, **keywords):
    return qd.load_recipe(recipe_file(*arguments, **keywords))


def command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def start(*arguments, **environment):
    line = [sys.executable, "-m", "inverse_design", *map(str, arguments)]
    return subprocess.Popen(line, stderr=subprocess.PIPE, text=True, env=os.environ | environment)


def disc(x, y, radius):
    return shapely.Point(x, y).buffer(radius, quad_segs=16)


def with_holes(period, *holes):
    return Layout.wrapped(period, Layout.wrapped(period, shapely.union_all(holes)).empty)


def slab_a():
    return with_holes(600, disc(300, 300, 150))


def tensor(values):
    return torch.tensor(values, dtype=torch.float64)


def assert_physical(scattering, tolerance):
    """Energy is conserved, and S is reciprocal."""
    assert (scattering.mH @ scattering - torch.eye(scattering.shape[-1])).abs().max() < tolerance
    assert (scattering - scattering.mT).abs().max() < tolerance


def klayout_region(path, cell="UNIT"):
    layout = kdb.Layout()
    layout.read(str(path))
    assert layout.dbu == 0.001
    region = kdb.Region()
    region.insert(layout.cell(cell).begin_shapes_rec(layout.layer(1, 0)))
    return region.merged()


def klayout_faults(path, period, width, gap):
    """How many edge pairs KLayout finds too near, in the material and in the empty space."""
    cell, material = kdb.Region(kdb.Box(0, 0, period, period)), klayout_region(path)
    faults = []
    for shape, least in ((material, width), (cell - material, gap)):
        pairs = _tiled(shape, period).width_check(least, False, kdb.Metrics.Projection, 60)
        faults.append(pairs.edges().interacting(cell).count())
    return tuple(faults)


def klayout_unreached(path, period, width, gap):
    """The area that a disc 2 nm under each rule can't come within 3 nm of, on a 0.1 nm grid."""
    cell, material = kdb.Region(kdb.Box(0, 0, period, period)), klayout_region(path)
    finer, areas = kdb.ICplxTrans(10.0), []
    for shape, least in ((material, width), (cell - material, gap)):
        tiled = _tiled(shape, period).transformed(finer)
        edges = tiled.edges() & kdb.Region(
            kdb.Box(0, 0, period, period).enlarged(least)
        ).transformed(finer)
        centres = tiled - _swept(edges, 5 * (least - 2))
        near = centres & kdb.Region(kdb.Box(0, 0, period, period).enlarged(least)).transformed(
            finer
        )
        reached = near + _swept(near.edges(), 5 * (least - 2) + 31)
        areas.append((shape.transformed(finer) - reached).area())
    return tuple(areas)


def _swept(edges, radius):
    ball = kdb.Polygon.ellipse(kdb.Box(-radius, -radius, radius, radius), 64)
    region = kdb.Region()
    for edge in edges.each():
        region.insert(ball.minkowski_sum(edge, False))
    return region.merged()


def _tiled(shape, period):
    tiled = kdb.Region()
    for i in (-1, 0, 1):
        for j in (-1, 0, 1):
            tiled += shape.moved(i * period, j * period)
    return tiled.merged()
