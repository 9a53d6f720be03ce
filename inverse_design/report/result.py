"""What a run or a simulation found, as a value, as result.json and as a summary in words."""

import importlib.metadata
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from inverse_design.analysis.tolerances import Tolerances
from inverse_design.analysis.verification import Verification, outer_names
from inverse_design.analysis.yields import Yield
from inverse_design.fabrication.rules import Violation
from inverse_design.geometry.layout import Layout
from inverse_design.geometry.motif import Motif, shape_sizes
from inverse_design.io.folder import FORMAT
from inverse_design.objectives.targets import ResonanceTarget, SpectrumTarget
from inverse_design.objectives.verdict import Resonance, Verdict
from inverse_design.recipe.schema import Recipe

_PACKAGES = (
    "qnm-design",
    "torch",
    "numpy",
    "scipy",
    "nevergrad",
    "scikit-image",
    "shapely",
    "gdstk",
)


@dataclass(frozen=True)
class Effort:
    surrogate_evaluations: int
    solver_evaluations: int
    seconds: float


@dataclass(frozen=True)
class PatternedLayer:
    thickness_nm: float
    sizes: dict[str, float]  # empty unless the polygons are the recipe's holes or pillars


@dataclass(frozen=True)
class Drawn:
    """A geometry, checked against the recipe's rules."""

    recipe: Recipe
    layout: Layout
    thickness_nm: float
    violations: list[Violation]

    @cached_property
    def layers(self) -> list[PatternedLayer]:
        """From the top down, with the sizes measured on the polygons."""
        device = self.recipe.device
        sizes = shape_sizes(Motif.of(device), self.layout) if device.shapes else {}
        return [PatternedLayer(self.thickness_nm, sizes)]

    def as_dict(self) -> dict[str, Any]:
        return {
            "period_nm": self.layout.period,
            "period_y_nm": round(self.layout.cell.y),
            "thickness_nm": self.thickness_nm,
            "layers": list(map(asdict, self.layers)),
            "fabrication": self.recipe.fabrication.model_dump()
            | {"passed": not self.violations, "violations": list(map(asdict, self.violations))},
        }


@dataclass(frozen=True)
class Result(Drawn):
    verification: Verification
    tolerances: Tolerances
    monte_carlo: Yield | None
    predicted: np.ndarray | None  # by the surrogate, in the form of `spectrum`
    search: Effort
    folder: Path
    interrupted: bool = False  # this is only the best design so far
    loss: float | None = None  # a user's own figure of merit

    @property
    def met(self) -> bool:
        return self.verification.met

    @property
    def verified(self) -> bool:
        return not self.verification.failure

    @property
    def period_nm(self) -> int:
        return self.layout.period

    @property
    def resonances(self) -> list[Resonance]:
        return self.verification.resonances

    @property
    def targets(self) -> list[Verdict]:
        return self.verification.verdicts

    @property
    def spectrum(self) -> np.ndarray:
        """Rows of wavelength_nm, Tx, Rx, Ty, Ry."""
        return self.verification.spectrum

    @property
    def absorption(self) -> np.ndarray:
        """Rows of wavelength_nm, Ax, Ay."""
        wavelength, tx, rx, ty, ry = self.spectrum.T
        return np.column_stack([wavelength, 1 - tx - rx, 1 - ty - ry])

    def as_dict(self) -> dict[str, Any]:
        """The content of result.json."""
        lines = zip(self.resonances, self.tolerances.resonances, strict=True)
        outer = zip(outer_names(self.recipe), self.verification.outer, strict=True)
        return {
            "format": FORMAT,
            "met": self.met,
            "verified": self.verified,
            "interrupted": self.interrupted,
            **({} if self.loss is None else {"loss": self.loss}),
            **super().as_dict(),
            "resonances": [asdict(line) | asdict(slopes) for line, slopes in lines],
            "dark_modes": [{"wavelength_nm": each} for each in self.verification.dark_nm],
            "targets": [target_entry(verdict) for verdict in self.targets],
            "tolerable_edge_error_nm": self.tolerances.edge_error_nm,
            "outer_patterns": [
                {
                    "pattern": name,
                    "met": each.met,
                    "targets": list(map(target_entry, each.verdicts)),
                }
                for name, each in outer
            ],
            "monte_carlo": self.monte_carlo and asdict(self.monte_carlo),
            "solver": {
                "failure": self.verification.failure or None,
                "plane_waves": self.verification.orders,
                "spectrum_uncertainty": self.verification.spectrum_uncertainty,
                "ladder": list(map(asdict, self.verification.ladder)),
            },
            **provenance(self.recipe, self.search),
        }


def provenance(recipe: Recipe, search: Effort) -> dict[str, Any]:
    return {
        "search": asdict(search),
        "notes": list(recipe.notes),
        "recipe": recipe.as_dict(),
        "versions": {name: importlib.metadata.version(name) for name in _PACKAGES},
    }


def target_entry(verdict: Verdict) -> dict[str, Any]:
    wanted, reached = verdict.wanted, verdict.reached
    listed = {"wavelength_nm", "values"} if isinstance(wanted, SpectrumTarget) else None
    entry: dict[str, Any] = {
        "kind": wanted.kind,
        "wanted": wanted.model_dump(mode="json", exclude=listed, exclude_none=True),
        "reached": reached and asdict(reached),
        "met": verdict.met,
        "causes": list(verdict.causes),
    }
    if isinstance(wanted, ResonanceTarget):
        shift = (
            reached.wavelength_nm - wanted.wavelength_nm if isinstance(reached, Resonance) else None
        )
        entry |= {"miss_nm": shift, "miss_linewidths": shift and abs(shift) / wanted.linewidth_nm}
    return entry
