"""report.html: one page that needs nothing else."""

import io
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import matplotlib
import tomli_w
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from inverse_design.io.folder import ABSORPTION, BIASED_MASK, DESIGN, RESULT, TOUCHSTONE
from inverse_design.physics.materials.material import Material
from inverse_design.recipe.schema import Recipe
from inverse_design.report import plots
from inverse_design.report.advice import advice
from inverse_design.report.panels import close_ups, featured, panels, target_modes
from inverse_design.report.remedies import was_searched
from inverse_design.report.result import AnyResult, Drawn, Result
from inverse_design.report.wording import data_address, material_name, render, rules_text

_CONTENTS = {
    DESIGN: "One cell, UNIT, with the material on layer 1/0. Every figure here is of this.",
    BIASED_MASK: "The design with the etch bias allowed for. Send this one for fabrication.",
    "spectrum.csv": "Transmission and reflection, for E along x and along y.",
    ABSORPTION: "Absorption, for E along x and along y.",
    TOUCHSTONE: "The complex scattering matrix, in Touchstone format.",
    "summary.png": "The design beside its spectrum.",
    "report.html": "This page.",
    RESULT: "The figures and the resolved recipe, for scripts.",
}
_WIDTH = 4.2  # inches: on a phone, 10 points then come to 12 pixels
_SVG: dict = {"svg.fonttype": "none", "svg.hashsalt": "report"}
_FIELD_PIXELS = 280


def report(result: AnyResult, files: Iterable[str]) -> bytes:
    whole, places = panels(result), featured(result)
    spectra = [*whole, *close_ups(result, whole)]
    return render(
        "report.html",
        _solver_parts(result, places) if result.verification is not None else {},
        result=result,
        material_name=material_name,
        rules_text=rules_text,
        design=result.drawn and _design_image(result.drawn),
        stack=result.drawn and _stack(result.recipe, result.drawn),
        spectra=[(each, _plot_image(plots.draw_panel, each)) for each in spectra],
        featured=places,
        target_modes=target_modes(result),
        poles=result.resonances and _plot_image(plots.draw_poles, result),
        listing=listing(result.recipe),
        files={name: _CONTENTS[name] for name in files},
    ).encode()


def listing(recipe: Recipe) -> str:
    """The resolved recipe as TOML, without tables of values or the folders of its files."""
    tables, note = recipe.as_dict(), "\n# The tables of values are in result.json.\n"
    entries = (each for of_kind in tables["target"].values() for each in of_kind)
    for target, entry in zip(recipe.target.all, entries, strict=True):
        for key in target.unlisted:
            del entry[key]
    return tomli_w.dumps(_abridged(tables)) + note * any(e.unlisted for e in recipe.target.all)


def _abridged(value: Any, key: str = "") -> Any:
    if isinstance(value, list):
        return [_abridged(each) for each in value]
    if not isinstance(value, dict):
        return Path(value).name if key in ("file", "folder") else value
    if isinstance(value.get("name"), str):  # a built-in material
        return value["name"]
    derived = ("n", "k") if "file" in value else ()
    return {
        name: _abridged(each, name)
        for name, each in value.items()
        if name not in derived and each not in ([], {})
    }


def _solver_parts(result: Result, places: list[int]) -> dict[str, Any]:
    """What the page can show only of a full solve."""
    return {
        "searched": was_searched(result) or result.loss is not None,
        "advice": advice(result),
        "fields": [(place, _field_image(result, place)) for place in places],
        "field_colours": [to_hex(plots.FIELD_COLOURS(n / 8)) for n in range(9)],
        "convergence": places and _plot_image(plots.draw_convergence, result),
    }


def _stack(recipe: Recipe, drawn: Drawn) -> list[tuple[str, float | None, Material]]:
    """From the top down: each layer's name, any thickness, and its material."""
    device = recipe.device
    parts = ("Pattern", device.material), ("Its gaps", device.fill)
    return [
        ("Superstrate", None, device.superstrate),
        *(("Above", film.thickness_nm, film.material) for film in reversed(device.above)),
        *((name, layer.thickness_nm, each) for layer in drawn.layers for name, each in parts),
        *(("Below", film.thickness_nm, film.material) for film in device.below),
        ("Substrate", None, device.substrate),
    ]


def _plot_image(draw: Callable[..., None], subject: object) -> str:
    figure = Figure(figsize=(_WIDTH, 3.0))
    draw(figure.add_axes((0.125, 0.155, 0.815, 0.71)), subject)
    return _svg(figure)


def _design_image(drawn: Drawn) -> str:
    height = 0.8 * _WIDTH * min(drawn.layout.cell.lattice.aspect, 1.2)
    figure = Figure(figsize=(_WIDTH, whole := height + 0.55))
    plots.draw_design(figure.add_axes((0.17, 0.5 / whole, 0.8, height / whole)), drawn)
    return _svg(figure)


def _field_image(result: Result, place: int) -> str:
    sides = result.layout.cell.size
    x, y = (round(_FIELD_PIXELS * each / max(sides)) for each in sides)
    figure = Figure(figsize=(x / 100, y / 100))
    plots.draw_field(axes := figure.add_axes((0, 0, 1, 1)), result, place)
    axes.set_aspect("auto")
    figure.savefig(file := io.BytesIO(), format="jpeg", dpi=100, pil_kwargs={"quality": 80})
    return data_address(file.getvalue(), "jpeg")


def _svg(figure: Figure) -> str:
    with matplotlib.rc_context(_SVG):
        figure.savefig(file := io.StringIO(), format="svg", dpi=200, metadata={"Date": None})
    # Paths need no more than a hundredth of a point.
    text = re.sub(r' d="[^"]*"', lambda d: re.sub(r"(\.\d\d)\d+|\n", r"\1", d[0]), file.getvalue())
    return data_address(re.sub(r"\n +", "\n", text).encode(), "svg+xml")
