"""Writes a finished design in other formats, or as an array."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

from inverse_design.api.inputs import is_etched
from inverse_design.fabrication.array import Block, array_blocks
from inverse_design.fabrication.process import Fabrication
from inverse_design.geometry.lattice import Cell
from inverse_design.geometry.layout import Layout
from inverse_design.io.folder import BIASED_MASK, EXPORTS, FORMAT
from inverse_design.io.gds import cell_of, read_material
from inverse_design.io.maps import MAX_SIDE, map_bytes
from inverse_design.io.mask_writers import drawing_bytes
from inverse_design.runtime.disk import edited_files, write_whole
from inverse_design.runtime.errors import InputError, choice, whole
from inverse_design.runtime.files import read_bytes
from inverse_design.runtime.keys import MAX_LENGTH

DRAWINGS, MAPS = ("gds", "oas", "svg", "dxf"), ("png", "npy", "csv")
MAX_CELLS, _FARTHEST_NM = 32_767, 2**31 - 10**7  # what GDS can count, and reach
_MAX_BYTES, _MAX_ITEMS = (
    300_000_000,
    10_000_000,
)  # of result.json, which lists every target spectrum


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
    """Writes into `out`, by default the run's own `export` folder. Raises InputError.

    `array` counts the cells along x and along y. A run with a bias gives its mask as well.
    """
    listed = (
        ",".join([formats] if isinstance(formats, str) else formats).lower().replace("oasis", "oas")
    )
    kinds = [choice("format", each.strip(". "), (*DRAWINGS, *MAPS)) for each in listed.split(",")]
    etched, (layout, rules) = is_etched(tone), _finished(Path(folder))
    pixels = whole("pixels", pixels, 2, MAX_SIDE)
    if array:
        most = min(MAX_CELLS, int(_FARTHEST_NM // max(layout.cell.size)))
        if not isinstance(array, Sequence) or len(array) != 2:
            raise InputError(f"array: must be two counts of cells, not {array!r:.40}")
        across, up = (whole("array (cells each way)", each, 1, most) for each in array)
        array = across, up
        if set(kinds) & set(MAPS):
            raise InputError(f"array: a pixel map holds one cell; use {', '.join(DRAWINGS)}")
    stem = (f"array_{array[0]}x{array[1]}" if array else "cell") + "_etched" * etched
    versions = {stem: layout}
    if rules.bias_nm:
        versions[f"{stem}_biased"] = cell_of(
            read_material(mask := Path(folder, BIASED_MASK)), layout.cell, mask
        )

    files: dict[Path, bytes] = {}
    for name, each in versions.items():
        drawn = each.inverted if etched else each
        blocks = (
            array_blocks(each, *array, rules, etched)
            if array
            else [Block(drawn.material, (0, 0), (1, 1))]
        )
        for kind in kinds:
            path = Path(out or Path(folder, EXPORTS), f"{name}.{kind}")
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


def _holds(path: Path, content: bytes) -> bool:
    return path.is_file() and path.stat().st_size == len(content) and path.read_bytes() == content


def _finished(folder: Path) -> tuple[Layout, Fabrication]:
    path, design = folder / "result.json", folder / "design.gds"
    if not os.path.isfile(path):  # noqa: PTH113 (unlike Path's, it takes any name)
        raise InputError(f"{folder}: it holds no result.json; give the folder of a finished run")
    content = read_bytes(path, _MAX_BYTES)
    if sum(map(content.count, b",[{")) > _MAX_ITEMS:
        raise InputError(f"{path}: it is past the limit of {_MAX_ITEMS} values")
    try:
        result = json.loads(content)
        if (version := result["format"]) != FORMAT:
            raise InputError(
                f"{path}: this release reads format {FORMAT}, not {version!r:.40}; "
                "upgrade qnm-design to read a newer result"
            )
        if "device" not in result["recipe"]:
            raise InputError(f"{folder}: its recipe has no [device], so there is no geometry")
        if result.get("interrupted"):
            raise InputError(
                f"{folder}: its run was interrupted, and design.gds is only the best so far; "
                "give the same command again to finish it"
            )
        rules = Fabrication(**result["recipe"]["fabrication"])
        sides = {key: result.get(key, result["period_nm"]) for key in ("period_nm", "period_y_nm")}
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise InputError(f"{path}: it is damaged") from error
    most = 2 * int(MAX_LENGTH)  # a hexagonal cell is higher than its period
    x, y = (whole(f"{path}: {key}", side, 50, most) for key, side in sides.items())
    cell = Cell(x, y)
    for name in edited_files(folder, (design.name, BIASED_MASK)):
        raise InputError(
            f"{folder / name}: it has been changed since it was verified; "
            "give it to qnm-design simulate, and export that result"
        )
    return cell_of(read_material(design), cell, design), rules
