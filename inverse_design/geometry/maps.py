"""Pixel maps in files: PNG, NPY and CSV."""

import io
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import PIL.Image
import shapely
from skimage import measure

from inverse_design.errors import InputError
from inverse_design.geometry.gds_reader import MAX_VERTICES
from inverse_design.geometry.lattice import Cell
from inverse_design.geometry.layout import Layout, enclosed
from inverse_design.recipe.files import read_bytes, read_numbers

SUFFIXES = (".png", ".npy", ".csv", ".tsv", ".txt")
MAX_SIDE, MAX_BYTES = 4096, 150_000_000
_ROUNDING = 1e-3  # how far a saved value may stray outside 0 to 1


@dataclass(frozen=True)
class PixelFile:
    path: Path
    share: np.ndarray  # of material, indexed (x, y)
    how: str  # it was read, in words

    @property
    def is_binary(self) -> bool:
        return bool((np.minimum(self.share, 1 - self.share) < _ROUNDING).all())

    def layout(self, cell: Cell) -> Layout:
        """Binary pixels are squares. A grey map's edge runs where it crosses one half."""
        solid = self.share >= 0.5
        corners = (solid != np.roll(solid, 1, 0)).sum() + (solid != np.roll(solid, 1, 1)).sum()
        if corners > MAX_VERTICES:
            raise InputError(f"{self.path}: its edges are past the limit of {MAX_VERTICES} pixels")
        shape = _squares(solid) if self.is_binary else _contours(self.share)
        size = np.array(cell.size)
        scaled = shapely.transform(shape, lambda points: points * size / solid.shape - size / 2)
        # Halves round away from the cell's centre, so that mirror images stay alike.
        centre = size % 2 / 2
        rounded = shapely.transform(
            scaled,
            lambda p: (
                np.sign(p) * (np.floor(np.abs(p).round(7) - centre + 0.5) + centre) + size / 2
            ),
        )
        valid = shapely.make_valid(rounded, method="structure", keep_collapsed=False)
        return Layout.clipped(cell, valid)


def read_map(path: Path, rows: str | None, etched: bool) -> PixelFile:
    """`rows` is the axis that a row's number gives: "x", "y", or "screen" for y from the top."""
    suffix = path.suffix.lower()
    values = (
        _image(path) if suffix == ".png" else _array(path) if suffix == ".npy" else _table(path)
    )
    if values.ndim != 2 or not 0 < min(values.shape) <= max(values.shape) <= MAX_SIDE:
        raise InputError(
            f"{path}: a map has two axes of 1 to {MAX_SIDE} pixels, not {values.shape}"
        )
    if not ((values >= -_ROUNDING) & (values <= 1 + _ROUNDING)).all():
        span = f"{values.min():g} to {values.max():g}"
        raise InputError(f"{path}: its values run from {span}; a map's run from 0 to 1")
    rows = rows or ("screen" if suffix == ".png" else "x")
    share = {"x": values, "y": values.T, "screen": values[::-1].T}[rows].clip(0, 1)
    share = 1 - share if etched else share
    axis = "as on screen" if rows == "screen" else f"with a row for each {rows}"
    bright = "white" if suffix == ".png" else "1"
    how = (
        f"{path.name} was read as {share.shape[0]} x {share.shape[1]} pixels, {axis}; "
        f"{bright} is {'etched' if etched else 'material'}, so {share.mean():.1%} is material."
    )
    read = PixelFile(path, share, how)
    return read if read.is_binary else PixelFile(path, share, f"{how} Grey was cut at one half.")


def map_bytes(share: np.ndarray, suffix: str) -> bytes:
    """As `read_map` takes it by default."""
    file = io.BytesIO()
    if suffix == ".png":
        PIL.Image.fromarray((255 * share.T[::-1]).round().astype(np.uint8)).save(file, "png")
    elif suffix == ".npy":
        np.save(file, share)
    else:
        np.savetxt(file, share, "%.4g", ",")
    return file.getvalue()


def _image(path: Path) -> np.ndarray:
    data = io.BytesIO(read_bytes(path, MAX_BYTES))
    try:
        with PIL.Image.open(data, formats=["PNG"]) as image:
            if max(image.size) > MAX_SIDE:
                return np.broadcast_to(0.0, image.size)
            if image.mode.startswith("I"):
                return np.asarray(image) / 65535
            colours = np.asarray(image.convert("RGBA")).astype(np.int16)
    except (OSError, SyntaxError, ValueError, PIL.Image.DecompressionBombError) as error:
        raise InputError(f"{path}: not a PNG image, or a damaged or huge one") from error
    if (colours[..., 3] < 255).any():
        raise InputError(f"{path}: it has transparent pixels, which could be either tone")
    if np.ptp(colours[..., :3], axis=-1).max() > 16:
        raise InputError(f"{path}: it is in colour; draw the map in black and white, or in greys")
    return colours[..., :3].mean(-1) / 255


def _array(path: Path) -> np.ndarray:
    try:
        values = np.lib.format.open_memmap(path, "r")  # reads no more than the header
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except Exception as error:  # NumPy parses the header as Python, and fails in many ways
        raise InputError(f"{path}: not an NPY file of numbers, or a damaged one") from error
    if values.dtype.kind not in "biuf":
        raise InputError(f"{path}: a map holds real numbers, not {values.dtype}")
    if values.size > MAX_SIDE**2:
        return np.broadcast_to(0.0, values.shape)
    return np.array(values, float) / (
        255 if values.dtype == np.uint8 and values.max(initial=0) == 255 else 1
    )


def _table(path: Path) -> np.ndarray:
    return np.array(read_numbers(path).rows)


def _squares(solid: np.ndarray) -> shapely.Geometry:
    """In pixels. Each run along y is a box."""
    x, y = np.nonzero(np.diff(solid, axis=1, prepend=False, append=False))
    return shapely.union_all(shapely.box(x[::2], y[::2], x[::2] + 1, y[1::2])).simplify(0)


def _contours(share: np.ndarray) -> shapely.Geometry:
    """In pixels, and running a little past the cell."""
    padded = np.pad(np.pad(share, 2, "wrap"), 1)
    return enclosed(path - 2.5 for path in measure.find_contours(padded, 0.5 - 1e-9))
