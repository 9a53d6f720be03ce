"""Writes a finished design in other formats, or as an array."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from inverse_design.api.inputs import is_etched
from inverse_design.fabrication.array import Block, array_blocks
from inverse_design.fabrication.process import Fabrication
from inverse_design.geometry.lattice import Cell
from inverse_design.geometry.layout import Layout
from inverse_design.io.folder import BIASED_MASK, DESIGN, EXPORTS, RESULT
from inverse_design.io.gds import cell_of, read_material
from inverse_design.io.maps import MAX_SIDE, map_bytes
from inverse_design.io.mask_writers import drawing_bytes
from inverse_design.io.migrations import read_result
from inverse_design.runtime.disk import edited_files, write_whole
from inverse_design.runtime.errors import InputError, as_path, choice, require_flags, whole
from inverse_design.runtime.keys import MAX_LENGTH

DRAWINGS, MAPS = ("gds", "oas", "svg", "dxf"), ("png", "npy", "csv")
_SIDES = "period_nm", "period_y_nm"
MAX_CELLS, _FARTHEST_NM = 32_767, 2**31 - 10**7  # what GDS can count, and reach


def export(
    folder: str | Path,
    formats: str | Sequence[str] = "gds",
    *,
    array: tuple[int, int] | None = None,
    tone: str = "material",
    pixels: int = 256,
    out: str | Path | None = None,
    force: bool = False,
) -> list[Path]:
    """Writes a finished design in other formats, or as an array, and returns the files' paths.

    `folder` is a run's folder. `formats` are any of gds, oas, svg, dxf, png, npy and csv, in a
    list or with commas between them. `array` counts the cells along x and y, as in (30, 20).
    `tone` says what is drawn, "material" or "etched", and a pixel map has `pixels` along x.

    The files go into `out`, by default the run's own `export` folder, and one that differs is
    replaced only with `force`. A run with a bias gives its mask as well. Bad input raises
    `InputError` before anything is written.
    """
    folder, kinds, etched = as_path("folder", folder), _kinds(formats), is_etched(tone)
    out = folder / EXPORTS if out is None else as_path("out", out)
    pixels, (layout, rules) = whole("pixels", pixels, 2, MAX_SIDE), _finished(folder)
    require_flags(force=force)
    if array is not None:
        array = _counts(array, layout.cell)
        if set(kinds) & set(MAPS):
            raise InputError(f"array: a pixel map holds one cell; use {', '.join(DRAWINGS)}")
    stem = (f"array_{array[0]}x{array[1]}" if array else "cell") + "_etched" * etched
    versions = {stem: layout}
    if rules.bias_nm:
        versions[f"{stem}_biased"] = _read_cell(folder / BIASED_MASK, layout.cell)

    files: dict[Path, bytes] = {}
    for name, each in versions.items():
        drawn = each.inverted if etched else each
        blocks = (
            array_blocks(each, *array, rules, etched)
            if array
            else [Block(drawn.material, (0, 0), (1, 1))]
        )
        for kind in kinds:
            path = out / f"{name}.{kind}"
            if kind in MAPS:
                rows = min(max(round(pixels * each.cell.y / each.cell.x), 2), MAX_SIDE)
                files[path] = map_bytes(drawn.coverage((pixels, rows)), path.suffix)
            else:
                files[path] = drawing_bytes(blocks, each.cell, path.suffix, bool(array))
    for path, content in files.items():
        if path.exists() and not force and not _holds(path, content):
            raise InputError(
                f"{path}: another file is there; choose another folder, or use --force"
            )
    for path, content in files.items():
        write_whole(path, content)
    return list(files)


def _kinds(formats: str | Sequence[str]) -> list[str]:
    listed = formats if isinstance(formats, list | tuple) else [formats]
    names = ",".join(map(str, listed)).lower().replace("oasis", "oas").split(",")
    return [choice("format", name.strip(". "), (*DRAWINGS, *MAPS)) for name in names]


def _counts(array: Any, cell: Cell) -> tuple[int, int]:
    if not isinstance(array, list | tuple) or len(array) != 2:
        raise InputError(f"array: must be two counts of cells, not {array!r:.40}")
    most = min(MAX_CELLS, int(_FARTHEST_NM // max(cell.size)))
    across, up = (whole("array (cells each way)", each, 1, most) for each in array)
    return across, up


def _read_cell(path: Path, cell: Cell) -> Layout:
    return cell_of(read_material(path), cell, path)


def _holds(path: Path, content: bytes) -> bool:
    return path.is_file() and path.stat().st_size == len(content) and path.read_bytes() == content


def _finished(folder: Path) -> tuple[Layout, Fabrication]:
    """Reads a run's design and rules, unless it is unfinished or has been edited since."""
    if not os.path.isfile(path := folder / RESULT):  # noqa: PTH113 (unlike Path's, for any name)
        raise InputError(f"{folder}: it holds no result.json; give the folder of a finished run")
    result = read_result(path)
    try:
        tables = result["recipe"]
        rules = Fabrication(**tables["fabrication"]) if "device" in tables else None
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path}: it is damaged") from error
    if rules is None:
        raise InputError(f"{folder}: its recipe has no [device], so there is no geometry")
    if result.get("interrupted"):
        raise InputError(
            f"{folder}: its run was interrupted, and design.gds is only the best so far; "
            "give the same command again to finish it"
        )
    most = 2 * int(MAX_LENGTH)  # a hexagonal cell is higher than its period
    x, y = (whole(f"{path}: {key}", result.get(key), 50, most) for key in _SIDES)
    for name in edited_files(folder, (DESIGN, BIASED_MASK)):
        raise InputError(
            f"{folder / name}: it has been changed since it was verified; "
            "give it to qnm-design simulate, and export that result"
        )
    return _read_cell(folder / DESIGN, Cell(x, y)), rules
