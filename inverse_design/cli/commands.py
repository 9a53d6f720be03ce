"""The qnm-design command."""

import json
import re
from pathlib import Path
from typing import Annotated

import typer

import inverse_design as qd
from inverse_design.cli import cache, learning
from inverse_design.cli.shared import (
    Device,
    Force,
    GivenTone,
    Rows,
    Scheduler,
    Seed,
    Tone,
    Workers,
    leave,
    statuses,
)
from inverse_design.recipe.templates import templates, write_template

app = typer.Typer(
    help="From a short recipe to a verified GDS file of a photonic crystal or a metasurface.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
RecipeFile = Annotated[Path, typer.Argument(metavar="RECIPE", help="A TOML recipe.")]
Out = Annotated[Path | None, typer.Option(help="The folder; results/<recipe name> by default.")]
Period = Annotated[float | None, typer.Option(help="The geometry's period.")]
PeriodY = Annotated[float | None, typer.Option(help="Along y, on a rectangular lattice.")]
Thickness = Annotated[float | None, typer.Option(help="The layer's thickness.")]
Layer = Annotated[
    str | None, typer.Option(help="Of a drawing with several: 1/0, or one less another, 1/0-2/0.")
]
CellName = Annotated[str | None, typer.Option(help="Of a drawing with several top cells.")]
_GEOMETRY = "One cell: GDS, OASIS, DXF or SVG, or a pixel map in PNG, NPY or CSV."


@app.command()
def run(
    recipe: RecipeFile,
    out: Out = None,
    seed: Seed = None,
    force: Force = False,
    start: Annotated[
        Path | None, typer.Option(help=f"A pattern to begin from. {_GEOMETRY}")
    ] = None,
    period_nm: Period = None,
    period_y_nm: PeriodY = None,
    rows: Rows = None,
    tone: GivenTone = None,
    layer: Layer = None,
    cell: CellName = None,
    workers: Workers = None,
    device: Device = "cpu",
    scheduler: Scheduler = None,
) -> None:
    """Search for a design, verify it, and write its GDS file and report."""
    with statuses():
        loaded = qd.load_recipe(recipe)
        _finish(
            qd.run(
                loaded,
                out,
                seed=seed,
                force=force,
                start=start,
                period_nm=period_nm,
                period_y_nm=period_y_nm,
                rows=rows,
                tone=tone,
                layer=layer,
                cell=cell,
                workers=workers,
                device=device,
                scheduler=scheduler,
            )
        )


@app.command()
def simulate(
    recipe: RecipeFile,
    geometry: Annotated[Path, typer.Option(help=_GEOMETRY)],
    out: Out = None,
    period_nm: Period = None,
    period_y_nm: PeriodY = None,
    thickness_nm: Thickness = None,
    rows: Rows = None,
    tone: GivenTone = None,
    layer: Layer = None,
    cell: CellName = None,
    force: Force = False,
    workers: Workers = None,
    device: Device = "cpu",
    scheduler: Scheduler = None,
) -> None:
    """Solve a given geometry in the recipe's stack."""
    with statuses():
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
                layer=layer,
                cell=cell,
                force=force,
                workers=workers,
                device=device,
                scheduler=scheduler,
            )
        )


@app.command()
def sweep(
    recipe: RecipeFile,
    settings: Annotated[
        list[str],
        typer.Option(
            "--set",
            metavar="KEY=V1,V2,...",
            help="A recipe's key, and numbers, words or a range START:STOP:STEP.",
        ),
    ],
    geometry: Annotated[
        Path | None, typer.Option(help=f"Solve this instead of searching. {_GEOMETRY}")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="The folder; results/<recipe name>-sweep by default.")
    ] = None,
    seed: Seed = None,
    force: Force = False,
    period_nm: Period = None,
    period_y_nm: PeriodY = None,
    thickness_nm: Thickness = None,
    rows: Rows = None,
    tone: GivenTone = None,
    layer: Layer = None,
    cell: CellName = None,
    workers: Workers = None,
    device: Device = "cpu",
    scheduler: Scheduler = None,
) -> None:
    """Run or simulate a recipe for each value of one key."""
    with statuses():
        key, _, values = settings[0].partition("=")
        if len(settings) > 1 or not (key and values):
            raise qd.InputError("set: give one KEY=V1,V2,..., such as thickness_nm=200,220")
        loaded = qd.load_recipe(recipe)
        result = qd.sweep(
            loaded,
            key,
            values,
            out,
            geometry=geometry,
            seed=seed,
            force=force,
            period_nm=period_nm,
            period_y_nm=period_y_nm,
            thickness_nm=thickness_nm,
            rows=rows,
            tone=tone,
            layer=layer,
            cell=cell,
            workers=workers,
            device=device,
            scheduler=scheduler,
        )
    from inverse_design.report.sweep_table import sweep_summary  # loads torch

    leave(sweep_summary(result), result.met)


@app.command()
def export(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A finished run's folder.")],
    formats: Annotated[
        list[str] | None,
        typer.Option(
            "--format",
            metavar="NAME",
            help="gds (default), oas, svg, dxf, png, npy, csv; one or several.",
        ),
    ] = None,
    array: Annotated[str | None, typer.Option(metavar="NxM", help="Cells along x and y.")] = None,
    tone: Tone = "material",
    pixels: Annotated[int, typer.Option(help="Along a side of a pixel map.")] = 256,
    out: Annotated[Path | None, typer.Option(help="The folder; DIR/export by default.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace files that differ.")] = False,
) -> None:
    """Write a finished design in other formats, or as an array."""
    with statuses():
        counts = re.fullmatch(r"\s*(\d{1,9})\s*[xX×*,]\s*(\d{1,9})\s*", array or "")
        if array is not None and not counts:
            raise qd.InputError(f"array: must be two counts, such as 30x20, not {array!r}")
        size = (int(counts[1]), int(counts[2])) if counts else None
        written = qd.export(
            folder, formats or "gds", array=size, tone=tone, pixels=pixels, out=out, force=force
        )
    leave("\n".join(f"Wrote {path}" for path in written))


@app.command()
def check(recipe: RecipeFile) -> None:
    """Validate a recipe, and print it as JSON with every default filled in."""
    with statuses():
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
    with statuses():
        path = write_template(template, out)
    leave(f"Wrote {path}. Edit it, then give it to qnm-design run.")


for command in (learning.dataset, learning.train, learning.evaluate, cache.cache):
    app.command()(command)


def _finish(result: "qd.Result | qd.UnverifiedResult") -> None:
    from inverse_design.report.summary import summary  # loads torch

    leave(summary(result), result.met)
