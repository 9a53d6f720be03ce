"""report.html: one page that needs nothing else."""

import functools
import re
from collections.abc import Iterable
from importlib import resources

import jinja2
import matplotlib
from matplotlib.colors import to_hex

from inverse_design.io.folder import ABSORPTION, BIASED_MASK
from inverse_design.physics.materials.material import Material
from inverse_design.report import images, plots, unverified, wording
from inverse_design.report.advice.advice import advice
from inverse_design.report.advice.sizes import was_searched
from inverse_design.report.featured import featured, target_modes
from inverse_design.report.listing import listing
from inverse_design.report.panels import close_ups, panels, predicted_panels
from inverse_design.report.result import Result
from inverse_design.report.summary import rule_lines

_CONTENTS = {
    "design.gds": "One cell, UNIT, with the material on layer 1/0. Every figure here is of this.",
    BIASED_MASK: "The design with the etch bias allowed for. Send this one for fabrication.",
    "spectrum.csv": "Transmission and reflection, for E along x and along y.",
    ABSORPTION: "Absorption, for E along x and along y.",
    "scattering.s4p": "The complex scattering matrix, in Touchstone format.",
    "summary.png": "The design beside its spectrum.",
    "report.html": "This page.",
    "result.json": "The figures and the resolved recipe, for scripts.",
}


def report(result: Result, files: Iterable[str]) -> bytes:
    whole, places = panels(result), featured(result)
    spectra = [*whole, *close_ups(result, whole)]
    page = _template("report.html").render(
        result=result,
        recipe=result.recipe,
        verified=result.verification,
        words=wording,
        searched=was_searched(result),
        advice=advice(result),
        design=images.design_image(result),
        stack=_stack(result),
        spectra=[(each, images.plot_image(plots.draw_panel, each)) for each in spectra],
        featured=places,
        target_modes=target_modes(result),
        poles=places and images.plot_image(plots.draw_poles, result),
        fields=[(place, images.field_image(result, place)) for place in places],
        field_colours=[to_hex(matplotlib.colormaps[plots.FIELD_COLOURS](n / 8)) for n in range(9)],
        convergence=places and images.plot_image(plots.draw_convergence, result),
        listing=listing(result.recipe),
        files={name: _CONTENTS[name] for name in files},
    )
    return _tidied(page)


def unverified_report(result: unverified.UnverifiedResult) -> bytes:
    whole = predicted_panels(result)
    spectra = [*whole, *close_ups(result, whole)]
    page = _template("unverified.html").render(
        result=result,
        words=unverified,
        design=result.drawn and images.design_image(result.drawn),
        rules=rule_lines(result.drawn) if result.drawn else [],
        spectra=[(each, images.plot_image(plots.draw_panel, each)) for each in spectra],
        listing=listing(result.recipe),
    )
    return _tidied(page)


def _tidied(page: str) -> bytes:
    page = re.sub(r"\n +\n(?: *\n)*", "\n", page.strip())
    return wording.printable(page).replace(" ± ", "\u00a0±\u00a0").encode()


@functools.cache
def _template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters |= {"figures": wording.figures, "as": format}
    return environment.from_string((resources.files(__package__) / name).read_text("utf-8"))


def _stack(result: Result) -> list[tuple[str, float | None, Material]]:
    """From the top down: each layer's name, any thickness, and its material."""
    device = result.recipe.device
    return [
        ("Superstrate", None, device.superstrate),
        *(("Above", film.thickness_nm, film.material) for film in reversed(device.above)),
        ("Pattern", result.thickness_nm, device.material),
        ("Its gaps", result.thickness_nm, device.fill),
        *(("Below", film.thickness_nm, film.material) for film in device.below),
        ("Substrate", None, device.substrate),
    ]
