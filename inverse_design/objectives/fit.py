from typing import Any

from inverse_design.objectives.verdict import ANY_PHASE, Spectrum, with_uncertainty

__all__ = ["ANY_PHASE", "Spectrum", "with_uncertainty"]


def judge_curve(target: Any, band: Any, spectrum: Any) -> Any:
    return target.verdict(spectrum, band)
