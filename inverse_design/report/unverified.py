"""A design that our solver did not verify: as a value, as result.json and in words."""

import re
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from inverse_design.io.folder import FORMAT
from inverse_design.models.forecast import Forecast
from inverse_design.objectives.verdict import Resonance, Verdict
from inverse_design.recipe.schema import Recipe
from inverse_design.report.result import Drawn, Effort, provenance, target_entry
from inverse_design.report.wording import reached_text, wanted_text


@dataclass(frozen=True)
class UnverifiedResult:
    met: ClassVar = False
    verified: ClassVar = False

    recipe: Recipe
    parameters: dict[str, float]
    drawn: Drawn | None  # where the recipe has a device
    forecast: Forecast
    of_powers: bool  # the model learnt |S|² alone, and its error is that of the powers
    search: Effort
    folder: Path
    interrupted: bool = False  # this is only the best design so far
    loss: float | None = None  # a user's own figure of merit

    @property
    def headline(self) -> str:
        return "Interrupted, and not verified" if self.interrupted else "Not verified"

    @property
    def basis(self) -> str:
        return "from a quick solve" if self.recipe.is_verified else "the model's predictions"

    @property
    def warning(self) -> str:
        return (
            f"Our solver did not verify this design. All figures are {self.basis}, "
            "so no target counts as met."
        )

    @property
    def resonances(self) -> list[Resonance]:
        return self.forecast.resonances

    @property
    def targets(self) -> list[Verdict]:
        """On the prediction."""
        return self.forecast.verdicts

    @property
    def spectrum(self) -> np.ndarray:
        """Rows of wavelength_nm, Tx, Rx, Ty, Ry."""
        return self.forecast.spectrum

    @property
    def estimated_error(self) -> float:
        """The rms over the band."""
        return self.forecast.error_over(*self.recipe.band.wavelength_nm)

    def as_dict(self) -> dict[str, Any]:
        """The content of result.json."""
        return {
            "format": FORMAT,
            "met": self.met,
            "verified": self.verified,
            "interrupted": self.interrupted,
            **({} if self.loss is None else {"loss": self.loss}),
            **(self.drawn.as_dict() if self.drawn else {}),
            "parameters": self.parameters,
            "estimated_error": self.estimated_error,
            "resonances": [_without_uncertainties(asdict(each)) for each in self.resonances],
            "targets": list(map(self._entry, self.targets)),
            **provenance(self.recipe, self.search),
        }

    def _entry(self, verdict: Verdict) -> dict[str, Any]:
        entry = target_entry(verdict)
        return entry | {
            "reached": entry["reached"] and _without_uncertainties(entry["reached"]),
            "met": False,
            "causes": ["our solver did not verify it", *map(_bare, verdict.causes)],
            "predicted_met": verdict.met,
            "estimated_error": self.forecast.error_of(verdict),
        }

    def error_text(self, error: float) -> str:
        return f"{error:.2g} rms in {'the powers' if self.of_powers else 'the entries of S'}"

    def target_rows(self, verdict: Verdict) -> list[tuple[str, str]]:
        return [
            ("wanted", wanted_text(verdict.wanted)),
            ("predicted", _bare(reached_text(verdict.reached))),
            ("error", f"{self.error_text(self.forecast.error_of(verdict))} there, as estimated"),
            *(("because", _bare(cause)) for cause in verdict.causes),
        ]

    @property
    def parameter_lines(self) -> list[str]:
        return [f"{name} = {value:.6g}" for name, value in self.parameters.items()]

    @property
    def resonance_lines(self) -> list[str]:
        return [_bare(reached_text(each)) for each in self.resonances]


def outcome(verdict: Verdict) -> str:
    return f"the prediction {'meets' if verdict.met else 'MISSES'} it"


def _bare(text: str) -> str:
    """A prediction is judged as exact, but "± 0" would claim that it is."""
    return re.sub(r" ± 0(\.0+)?%?(?![.\d])", "", text)


def _without_uncertainties(figures: dict[str, Any]) -> dict[str, Any]:
    return {name: None if "uncertainty" in name else each for name, each in figures.items()}
