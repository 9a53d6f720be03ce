"""Progress, on standard error. Users' text is printed as it is, never as markup."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)


def say(message: str) -> None:
    console.print(message)


@contextmanager
def bar(label: str, total: int) -> Iterator[Callable[..., None]]:
    """Yields a function to call after each of `total` steps, or with a number of them."""
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(elapsed_when_finished=True),
    )
    with Progress(*columns, console=console, refresh_per_second=2) as progress:
        task = progress.add_task(label, total=total)
        yield functools.partial(progress.advance, task)
