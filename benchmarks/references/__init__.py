"""Answers from finite elements, against which the solver's stated uncertainty is tested.

Each structure is one patterned layer between two half spaces, lit along the normal from the top.
Nothing here shares numerics with `inverse_design`. `python -m benchmarks.references` remakes the
stored answers.
"""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import shapely

FOLDER = Path(__file__).parent
SetName = Literal["tuning", "held-out"]


@dataclass(frozen=True)
class Structure:
    """A layer in a square cell. The superstrate fills what the material leaves free."""

    name: str
    kind: str  # "ordinary", "slender", "thin-gap" or "metal"
    period_nm: float
    thickness_nm: float
    material: complex  # n + ik
    substrate: float
    superstrate: float
    band_nm: tuple[float, float]
    polygons: shapely.Geometry  # the material, in nm, in the cell from (0, 0) to (period, period)

    @property
    def is_lines(self) -> bool:
        """Whether the pattern is the same at every y."""
        strips = [
            shapely.box(part.bounds[0], 0, part.bounds[2], self.period_nm)
            for part in shapely.get_parts(self.polygons)
        ]
        return self.polygons.equals(shapely.union_all(strips))


@dataclass(frozen=True)
class Pole:
    """A resonance in the band with a Q from 5 to 10⁶, and a radiative Q under 10⁸.

    The errors are absolute, and a degenerate pair is two poles.
    """

    wavelength_nm: float
    q: float
    q_radiative: float
    polarization: str  # "x" or "y"
    wavelength_error_nm: float
    q_error: float


@dataclass(frozen=True)
class Reference:
    """A structure's spectra and poles. `power` and `error` have the keys Tx, Rx, Ty and Ry."""

    structure: Structure
    wavelength_nm: np.ndarray
    power: dict[str, np.ndarray]
    error: dict[str, np.ndarray]
    poles: tuple[Pole, ...]


def read(path: Path) -> Reference:
    """The reference in one stored file."""
    stored = json.loads(path.read_text(encoding="utf-8"))
    plain = ("name", "kind", "period_nm", "thickness_nm", "substrate", "superstrate")
    structure = Structure(
        **{key: stored[key] for key in plain},
        material=complex(*stored["material"]),
        band_nm=tuple(stored["band_nm"]),
        polygons=shapely.from_wkt(stored["polygons"]),
    )
    powers = ("Tx", "Rx", "Ty", "Ry")
    return Reference(
        structure,
        np.array(stored["wavelength_nm"]),
        {key: np.array(stored[key]) for key in powers},
        {key: np.array(stored[f"{key}_error"]) for key in powers},
        tuple(Pole(**pole) for pole in stored["poles"]),
    )


def load(set_name: SetName) -> list[Reference]:
    """Every reference of a set, in the order of their names."""
    return [read(path) for path in sorted((FOLDER / set_name).iterdir())]
