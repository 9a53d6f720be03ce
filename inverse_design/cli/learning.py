"""The commands that make data, and train and score a surrogate."""

from pathlib import Path
from typing import Annotated

import typer

import inverse_design as qd
from inverse_design.cli.shared import (
    Device,
    Rows,
    Scheduler,
    Seed,
    Tone,
    Workers,
    leave,
    statuses,
)


def dataset(
    source: Annotated[
        Path, typer.Argument(metavar="SOURCE", help="A recipe, or a folder with designs.csv.")
    ],
    out: Annotated[
        Path | None, typer.Option(help="The file; <name>.safetensors by default.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace a file that differs.")] = False,
    samples: Annotated[int | None, typer.Option(help="Designs to solve; 500 by default.")] = None,
    orders: Annotated[int | None, typer.Option(help="Plane waves; 121 by default.")] = None,
    seed: Seed = None,
    workers: Workers = None,
    device: Device = "cpu",
    scheduler: Scheduler = None,
    time: Annotated[
        str | None,
        typer.Option(help="The files' time convention: +jwt (Touchstone's default) or -iwt."),
    ] = None,
    powers: Annotated[bool, typer.Option("--powers", help="Keep only |S|^2.")] = False,
    skip_bad: Annotated[
        bool,
        typer.Option("--skip-bad", help="Leave out and list bad samples, instead of refusing."),
    ] = False,
    pixels: Annotated[
        int | None, typer.Option(help="The side that maps are averaged to; 36 by default.")
    ] = None,
    periodic: Annotated[
        bool, typer.Option("--periodic", help="Maps are unit cells, and a shift leaves S as it is.")
    ] = False,
    rows: Rows = None,
    tone: Tone = "material",
) -> None:
    """Solve a recipe's designs, or import your own, as a data set."""
    with statuses():
        made = qd.dataset(
            source,
            out,
            force=force,
            samples=samples,
            orders=orders,
            seed=seed,
            workers=workers,
            device=device,
            scheduler=scheduler,
            time=time,
            powers=powers,
            skip_bad=skip_bad,
            pixels=pixels,
            periodic=periodic,
            rows=rows,
            tone=tone,
        )
    leave(made.summary)


def train(
    data: Annotated[Path, typer.Argument(metavar="DATA", help="A data set's file.")],
    out: Annotated[Path | None, typer.Option(help="The folder; models/<name> by default.")] = None,
    test: Annotated[
        Path | None, typer.Option(help="A data set for the score; a tenth of DATA by default.")
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Replace another model, or changed files.")
    ] = False,
    device: Device = "cpu",
    steps: Annotated[int | None, typer.Option(help="At most; 4000 by default.")] = None,
    seed: Annotated[int | None, typer.Option(help="Of the weights; 0 by default.")] = None,
    head: Annotated[
        str | None, typer.Option(help="hamiltonian (default), or poles, which is not reciprocal.")
    ] = None,
    encoder: Annotated[
        str | None, typer.Option(help="dense, fourier or densenet; by the data.")
    ] = None,
    modes: Annotated[int | None, typer.Option(help="In each channel; by the data.")] = None,
    width: Annotated[int | None, typer.Option(help="Of the layers; 64 by default.")] = None,
    depth: Annotated[int | None, typer.Option(help="Layers; 3 by default.")] = None,
    lossy: Annotated[
        bool | None,
        typer.Option("--lossy/--lossless", help="Whether power may be lost; by the data."),
    ] = None,
    delays: Annotated[
        bool | None,
        typer.Option("--delays/--no-delays", help="Port delays; on for imported phases."),
    ] = None,
    symmetry: Annotated[
        list[str] | None,
        typer.Option(help="none, mirror-z, mirror-x, mirror-y, mirror-xy, c4v; one or several."),
    ] = None,
) -> None:
    """Fit a surrogate to a data set, and score it on held-out samples."""
    with statuses():
        trained = qd.train(
            data,
            out,
            test=test,
            force=force,
            device=device,
            steps=steps,
            seed=seed,
            head=head,
            encoder=encoder,
            modes=modes,
            width=width,
            depth=depth,
            lossy=lossy,
            delays=delays,
            symmetry=symmetry,
        )
    leave(trained.summary)


def evaluate(
    model: Annotated[
        str, typer.Argument(metavar="MODEL", help="A model's folder, or a shipped model's name.")
    ],
    data: Annotated[
        Path | None,
        typer.Argument(metavar="[DATA]", help="By default, the samples that train held out."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="The folder; results/<model>-on-<data> by default.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace changed files.")] = False,
    device: Device = "cpu",
) -> None:
    """Score a surrogate, and plot its errors, spectra and poles."""
    with statuses():
        evaluation = qd.evaluate(model, data, out, force=force, device=device)
    leave(evaluation.summary)
