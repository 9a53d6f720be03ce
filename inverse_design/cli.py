"""The qnm-design command."""

import json
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

import inverse_design as qd
from inverse_design.recipe.templates import templates, write_template

BAD_INPUT, MISSED, INTERRUPTED = 2, 3, 130

app = typer.Typer(
    help="From a short recipe to a verified GDS file of a photonic crystal or a metasurface.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
RecipeFile = Annotated[Path, typer.Argument(metavar="RECIPE", help="A TOML recipe.")]
Out = Annotated[Path | None, typer.Option(help="The folder; results/<recipe name> by default.")]
Force = Annotated[bool, typer.Option("--force", help="Replace a different run's files.")]
Period = Annotated[float | None, typer.Option(help="The geometry's period.")]
PeriodY = Annotated[float | None, typer.Option(help="Along y, on a rectangular lattice.")]
Rows = Annotated[
    str | None,
    typer.Option(
        help="What a map's rows count: x (arrays), screen (images: y, from the top) or y."
    ),
]
Tone = Annotated[str, typer.Option(help="What polygons, white or 1 stand for: material or etched.")]
_GEOMETRY = "One cell: GDS (layer 1/0), or a pixel map in PNG, NPY or CSV."


@app.command()
def run(
    recipe: RecipeFile,
    out: Out = None,
    seed: Annotated[int | None, typer.Option(help="Instead of the recipe's seed.")] = None,
    force: Force = False,
    workers: Annotated[
        int | None,
        typer.Option(min=1, max=1024, help="Processes for training data and a Monte Carlo."),
    ] = None,
    start: Annotated[
        Path | None, typer.Option(help=f"A pattern to begin from. {_GEOMETRY}")
    ] = None,
    period_nm: Period = None,
    period_y_nm: PeriodY = None,
    rows: Rows = None,
    tone: Tone = "material",
) -> None:
    """Search for a design, verify it, and write its GDS file and report."""
    with _statuses():
        loaded = qd.load_recipe(recipe)
        _finish(
            qd.run(
                loaded,
                out,
                seed=seed,
                force=force,
                workers=workers,
                start=start,
                period_nm=period_nm,
                period_y_nm=period_y_nm,
                rows=rows,
                tone=tone,
            )
        )


@app.command()
def simulate(
    recipe: RecipeFile,
    geometry: Annotated[Path, typer.Option(help=_GEOMETRY)],
    out: Out = None,
    period_nm: Period = None,
    period_y_nm: PeriodY = None,
    thickness_nm: Annotated[float | None, typer.Option(help="The layer's thickness.")] = None,
    rows: Rows = None,
    tone: Tone = "material",
    force: Force = False,
) -> None:
    """Solve a given geometry in the recipe's stack."""
    with _statuses():
        loaded = qd.load_recipe(recipe)
        _finish(
            qd.simulate(
                loaded,
                geometry,
                out,
                period_nm=period_nm,
                period_y_nm=period_y_nm,
                thickness_nm=thickness_nm,
                rows=rows,
                tone=tone,
                force=force,
            )
        )


@app.command()
def export(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A finished run's folder.")],
    formats: Annotated[
        list[str] | None,
        typer.Option(
            "--format", help="gds (default), oas, svg, dxf, png, npy, csv; one or several."
        ),
    ] = None,
    array: Annotated[str | None, typer.Option(metavar="NxM", help="Cells along x and y.")] = None,
    tone: Tone = "material",
    pixels: Annotated[int, typer.Option(help="Along a side of a pixel map.")] = 256,
    out: Annotated[Path | None, typer.Option(help="The folder; DIR/export by default.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace files that differ.")] = False,
) -> None:
    """Write a finished design in other formats, or as an array."""
    with _statuses():
        counts = re.fullmatch(r"\s*(\d{1,9})\s*[xX×*,]\s*(\d{1,9})\s*", array or "")
        if array is not None and not counts:
            raise qd.InputError(f"array: must be two counts, such as 30x20, not {array!r}")
        size = (int(counts[1]), int(counts[2])) if counts else None
        written = qd.export(
            folder, formats or "gds", array=size, tone=tone, pixels=pixels, out=out, force=force
        )
    for path in written:
        typer.echo(f"Wrote {path}")


@app.command()
def check(recipe: RecipeFile) -> None:
    """Validate a recipe, and print it as JSON with every default filled in."""
    with _statuses():
        loaded = qd.load_recipe(recipe)
    for note in loaded.notes:
        typer.echo(note, err=True)
    typer.echo(json.dumps(loaded.as_dict(), indent=2))


@app.command()
def new(
    template: Annotated[str | None, typer.Argument(help="Leave out to list them.")] = None,
    out: Annotated[Path | None, typer.Option(help="The file; <template>.toml by default.")] = None,
) -> None:
    """Write a commented recipe to start from."""
    if template is None:
        for name, text in templates().items():
            typer.echo(f"{name:<20}{text.splitlines()[0].removeprefix('# ')}")
        return
    with _statuses():
        typer.echo(
            f"Wrote {write_template(template, out)}. Edit it, then give it to qnm-design run."
        )


def _finish(result: "qd.Result") -> None:
    from inverse_design.output.summary import summary  # loads torch

    encoding = sys.stdout.encoding or "utf-8"
    typer.echo(summary(result).encode(encoding, "replace").decode(encoding))
    raise typer.Exit(0 if result.met else MISSED)


@contextmanager
def _statuses() -> Iterator[None]:
    try:
        yield
    except qd.InputError as error:
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(BAD_INPUT) from None
    except KeyboardInterrupt:
        typer.echo("Interrupted. The same command goes on from here.", err=True)
        raise typer.Exit(INTERRUPTED) from None
