"""The options and exit statuses that several commands have."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, NoReturn

import typer

import inverse_design as qd

BAD_INPUT, MISSED, INTERRUPTED = 2, 3, 130

Force = Annotated[
    bool, typer.Option("--force", help="Replace a different run's files, or changed ones.")
]
Rows = Annotated[
    str | None,
    typer.Option(
        help="What a map's rows count: x (arrays), screen (images: y, from the top) or y."
    ),
]
_TONE = typer.Option(help="What polygons, white or 1 stand for: material (the default) or etched.")
Tone = Annotated[str, _TONE]
GivenTone = Annotated[str | None, _TONE]
Seed = Annotated[int | None, typer.Option(help="Instead of the recipe's seed.")]
Workers = Annotated[int | None, typer.Option(help="This machine's cores to use; all by default.")]
Device = Annotated[str, typer.Option(help="cpu, cuda, or auto for a GPU if there is one.")]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Of a Dask cluster to run the tasks on.")
]


def leave(text: str, met: bool = True) -> NoReturn:
    encoding = sys.stdout.encoding or "utf-8"
    typer.echo(text.encode(encoding, "replace").decode(encoding))
    raise typer.Exit(0 if met else MISSED)


@contextmanager
def statuses() -> Iterator[None]:
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)  # a batch system's Ctrl-C
    try:
        yield
    except (qd.InputError, OSError) as error:
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(BAD_INPUT) from None
    except qd.SolverError as error:
        typer.echo(f"The solver failed: {error}", err=True)
        raise typer.Exit(MISSED) from None
    except KeyboardInterrupt:
        typer.echo("Interrupted. The same command goes on from here.", err=True)
        raise typer.Exit(INTERRUPTED) from None
    finally:
        signal.signal(signal.SIGTERM, before)
