"""The command that lists and clears the cache."""

import time
from typing import Annotated

import typer

from inverse_design.cli.shared import leave, statuses


def cache(
    clear: Annotated[
        bool, typer.Option("--clear", help="Remove every entry that no run is building.")
    ] = False,
) -> None:
    """List or clear the models that runs have trained."""
    from inverse_design.models import cache as store  # the other commands start sooner without it

    with statuses():
        limit, removed = store.limit_mb(), store.trim(0) if clear else []
        entries = store.entries()
    lines = [
        f"{entry.megabytes:8.1f} MB  last used "
        f"{time.strftime('%Y-%m-%d %H:%M', time.localtime(entry.used))}  {entry.path.name}"
        + "  (unfinished)"
        * (not (entry.path / store.MODEL).exists())
        for entry in entries
    ]
    if clear:
        freed = sum(entry.megabytes for entry in removed)
        lines.insert(0, f"Removed {freed:.1f} MB." + " These are in use:" * bool(entries))
    size = sum(entry.megabytes for entry in entries)
    leave("\n".join([*lines, f"{store.root()} holds {size:.1f} MB, of at most {limit} MB."]))
