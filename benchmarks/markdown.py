"""Markdown tables, printed a row at a time as the measurements come in."""

from collections.abc import Iterable, Sequence

Row = Sequence[object]


def print_table(caption: str, header: Row, rows: Iterable[Row]) -> None:
    print(f"\n{caption}\n")
    _print_row(header)
    print("|---" * len(header) + "|")
    for row in rows:
        _print_row(row)


def duration(seconds: float) -> str:
    return f"{figure(1000 * seconds)} ms" if seconds < 1 else f"{figure(seconds)} s"


def megabytes(count: float) -> str:
    return f"{count / 1e6:.0f} MB"


def figure(value: float) -> str:
    """To three figures or more, without an exponent."""
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def verdict(holds: bool) -> str:
    return "yes" if holds else "**no**"


def _print_row(cells: Row) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)
