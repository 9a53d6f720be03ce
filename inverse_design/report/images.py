"""The report's figures, as addresses that hold the image itself."""

import base64
import io
import re
from collections.abc import Callable

import matplotlib
from matplotlib.figure import Figure

from inverse_design.report.plots import draw_design, draw_field
from inverse_design.report.result import Drawn, Result

_WIDTH = 4.2  # inches: on a phone, 10 points then come to 12 pixels
_SVG: dict = {"svg.fonttype": "none", "svg.hashsalt": "report"}
_FIELD_PIXELS = 280


def plot_image(draw: Callable[..., None], subject: object) -> str:
    figure = Figure(figsize=(_WIDTH, 3.0))
    draw(figure.add_axes((0.125, 0.155, 0.815, 0.71)), subject)
    return _svg(figure)


def design_image(result: Drawn) -> str:
    side = 0.8 * _WIDTH
    height = side * min(result.layout.cell.lattice.aspect, 1.2)
    figure = Figure(figsize=(_WIDTH, height + 0.55))
    draw_design(
        figure.add_axes((0.17, 0.5 / (height + 0.55), 0.8, height / (height + 0.55))), result
    )
    return _svg(figure)


def field_image(result: Result, place: int) -> str:
    x, y = (
        round(_FIELD_PIXELS * each / max(result.layout.cell.size))
        for each in result.layout.cell.size
    )
    figure = Figure(figsize=(x / 100, y / 100))
    draw_field(axes := figure.add_axes((0, 0, 1, 1)), result, place)
    axes.set_aspect("auto")
    figure.savefig(file := io.BytesIO(), format="jpeg", dpi=100, pil_kwargs={"quality": 80})
    return _address("jpeg", file.getvalue())


def _svg(figure: Figure) -> str:
    with matplotlib.rc_context(_SVG):
        figure.savefig(file := io.StringIO(), format="svg", dpi=200, metadata={"Date": None})
    # Paths need no more than a hundredth of a point.
    text = re.sub(r' d="[^"]*"', lambda d: re.sub(r"(\.\d\d)\d+|\n", r"\1", d[0]), file.getvalue())
    return _address("svg+xml", re.sub(r"\n +", "\n", text).encode())


def _address(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
