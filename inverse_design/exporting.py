"""Writes a finished design in other formats, or as an array."""

import json
from collections.abc import Sequence
from pathlib import Path

from inverse_design.disk import write_whole
from inverse_design.errors import InputError
from inverse_design.fabrication.array import Block, array_blocks
from inverse_design.geometry.gds import cell_of, read_material
from inverse_design.geometry.lattice import Cell
from inverse_design.geometry.layout import Layout
from inverse_design.geometry.maps import MAX_SIDE, map_bytes
from inverse_design.inputs import choice, is_etched
from inverse_design.output.drawings import drawing_bytes
from inverse_design.output.folder import BIASED_MASK, FORMAT
from inverse_design.recipe.files import MAX_TABLE_BYTES, read_bytes
from inverse_design.recipe.schema import Fabrication

DRAWINGS, MAPS = ("gds", "oas", "svg", "dxf"), ("png", "npy", "csv")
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
    """Writes into `out`, by default the run's own `export` folder. Raises InputError.

    `array` counts the cells along x and along y. A run with a bias gives its mask as well.
    """
    listed = (
        ",".join([formats] if isinstance(formats, str) else formats).lower().replace("oasis", "oas")
    )
    kinds = [choice("format", each.strip(". "), (*DRAWINGS, *MAPS)) for each in listed.split(",")]
    etched, (layout, rules) = is_etched(tone), _finished(Path(folder))
    if not 2 <= pixels <= MAX_SIDE:
        raise InputError(f"pixels: must be 2 to {MAX_SIDE}, not {pixels}")
    if array:
        most = min(MAX_CELLS, int(_FARTHEST_NM // max(layout.cell.size)))
        if not 1 <= min(array) <= max(array) <= most:
            raise InputError(
                f"array: it has 1 to {most} cells each way, not {array[0]} x {array[1]}"
            )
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
            path = Path(out or Path(folder, "export"), f"{name}.{kind}")
            if kind in MAPS:
                rows = min(max(round(pixels * each.cell.y / each.cell.x), 2), MAX_SIDE)
                files[path] = map_bytes(drawn.coverage((pixels, rows)), path.suffix)
            else:
                files[path] = drawing_bytes(blocks, each.cell, path.suffix, bool(array))
    for path, content in files.items():
        if path.exists() and not force and (path.is_dir() or path.read_bytes() != content):
            raise InputError(
                f"{path}: another file is there; choose another folder, or use --force"
            )
    for path, content in files.items():
        write_whole(path, content)
    return list(files)


def _finished(folder: Path) -> tuple[Layout, Fabrication]:
    path, design = folder / "result.json", folder / "design.gds"
    if not path.is_file():
        raise InputError(f"{folder}: it holds no result.json; give the folder of a finished run")
    try:
        result = json.loads(read_bytes(path, 10 * MAX_TABLE_BYTES))
        version = result["format"]
        if version == FORMAT:
            if "device" not in result["recipe"]:
                raise InputError(f"{folder}: its recipe has no [device], so there is no geometry")
            period, rules = int(result["period_nm"]), Fabrication(**result["recipe"]["fabrication"])
            cell = Cell(period, int(result.get("period_y_nm", period)))
    except InputError:
        raise
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path}: it is damaged") from error
    if version != FORMAT:
        raise InputError(f"{path}: this release reads format {FORMAT}, not {version!r}")
    return cell_of(read_material(design), cell, design), rules
