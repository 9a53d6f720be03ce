"""Recipes, shapes and outside checks that several test files use."""

import json
import os
import signal
import subprocess
import sys
import tomllib
from pathlib import Path

import klayout.db as kdb
import shapely
import torch
from typer.testing import CliRunner

import inverse_design as qd
from inverse_design.cli import app
from inverse_design.fabrication.repair import DesignRules
from inverse_design.fabrication.rules import violations
from inverse_design.geometry.designs import Design
from inverse_design.geometry.lattice import Cell
from inverse_design.geometry.layout import Layout
from inverse_design.geometry.pattern import Polygons
from inverse_design.io.gds import gds_bytes

DATA = Path(__file__).parent / "data"
Q200 = DATA / "acceptance" / "phc_q200.toml"
CIRCLE_MODEL = DATA / "circle_model"  # trained on round holes in a silicon membrane
SLAB_A = {"kind": "phc", "period_nm": 600, "thickness_nm": 220, "material": 3.48, "substrate": 1}
SOI = {"kind": "freeform", "period_nm": 880, "substrate": 1.444, "band": (1450, 1650)}


def recipe_file(
    band=(1400, 1700),
    targets=(),
    rules=None,
    search=None,
    masks=(),
    spectra=(),
    spread=None,
    **device,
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
        *([("[monte_carlo]", spread)] if spread else []),
    ]
    lines = [
        line
        for header, keys in tables
        for line in (header, *(f"{key} = {_toml(value)}" for key, value in keys.items()))
    ]
    path = Path("recipe.toml")
    path.write_text("\n".join(lines))
    return path


def design_rules(wanted):
    return DesignRules(wanted.fabrication, wanted.device)


def rules_broken(layout, wanted):
    return violations(layout, wanted.fabrication, wanted.device)


def _toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {_toml(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_toml, value)) + "]"
    return json.dumps(value)


def recipe(*arguments, **keywords):
    return qd.load_recipe(recipe_file(*arguments, **keywords))


def with_own_model(path):
    """The tables of a recipe for round holes in a silicon membrane, and its own network."""
    return tomllib.loads(path.read_text()) | {"model": {"folder": str(CIRCLE_MODEL)}}


def command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def start(*arguments, **environment):
    line = [sys.executable, "-m", "inverse_design", *map(str, arguments)]
    # A worker or a background job ignores Ctrl-C, and the command would inherit that.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    process = subprocess.Popen(
        line,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | environment,
    )
    signal.signal(signal.SIGINT, before)
    return process


def disc(x, y, radius):
    return shapely.Point(x, y).buffer(radius, quad_segs=16)


def with_holes(period, *holes):
    return Layout.wrapped(Cell(period, period), shapely.union_all(holes)).inverted


def perforated(outline):
    """A slab with one hole, from the hole's anticlockwise outline about the cell's centre."""
    return Polygons((outline.flip(0) + 0.5,), background=1.0)


def slab_a():
    return with_holes(600, disc(300, 300, 150))


def design_of(*layouts, thickness=220):
    return Design(layouts, (thickness,) * len(layouts))


def saved_gds(*layouts):
    """The bytes of a file with these patterned layers."""
    return gds_bytes(design_of(*layouts))


def tensor(values):
    return torch.tensor(values, dtype=torch.float64)


def assert_physical(scattering, tolerance):
    """Energy is conserved, and S is reciprocal."""
    assert (scattering.mH @ scattering - torch.eye(scattering.shape[-1])).abs().max() < tolerance
    assert (scattering - scattering.mT).abs().max() < tolerance


def klayout_region(path, cell="UNIT", layer=1):
    layout = kdb.Layout()
    layout.read(str(path))
    assert layout.dbu == 0.001
    region = kdb.Region()
    region.insert(layout.cell(cell).begin_shapes_rec(layout.layer(layer, 0)))
    return region.merged()


def klayout_faults(path, period, width, gap, layer=1):
    """How many edges KLayout's default checks flag, in the material and in the empty space."""
    cell, material = kdb.Region(kdb.Box(0, 0, *_sides(period))), klayout_region(path, layer=layer)
    solid, empty = _tiled(material, period), _tiled(cell - material, period)
    checks = solid.width_check(width), solid.space_check(gap), empty.width_check(gap)
    # Counted apart: joined, the last two would cancel, as their edges run opposite ways.
    narrow, *near = (pairs.edges().interacting(cell).count() for pairs in checks)
    return narrow, max(near)


def klayout_unreached(path, period, width, gap):
    """The area that a disc 2 nm under each rule can't come within 3 nm of, on a 0.1 nm grid."""
    cell, material = kdb.Region(kdb.Box(0, 0, *_sides(period))), klayout_region(path)
    finer, areas = kdb.ICplxTrans(10.0), []
    for shape, least in ((material, width), (cell - material, gap)):
        tiled = _tiled(shape, period).transformed(finer)
        edges = tiled.edges() & kdb.Region(
            kdb.Box(0, 0, *_sides(period)).enlarged(least)
        ).transformed(finer)
        centres = tiled - _swept(edges, 5 * (least - 2))
        near = centres & kdb.Region(kdb.Box(0, 0, *_sides(period)).enlarged(least)).transformed(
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


def _sides(period):
    return period if isinstance(period, tuple) else (period, period)


def _tiled(shape, period):
    tiled, (x, y) = kdb.Region(), _sides(period)
    for i in (-1, 0, 1):
        for j in (-1, 0, 1):
            tiled += shape.moved(i * x, j * y)
    return tiled.merged()
