"""The resonances that a result is about."""

from inverse_design.objectives.verdict import Resonance
from inverse_design.report.result import Result

_FEW = 3


def target_modes(result: Result) -> dict[int, int]:
    """For each resonance that a target has, by its place in the list, that target's number."""
    places = {id(line): place for place, line in enumerate(result.resonances)}
    return {
        places[id(verdict.reached)]: number
        for number, verdict in enumerate(result.targets, 1)
        if isinstance(verdict.reached, Resonance)
    }


def featured(result: Result) -> list[int]:
    """The places of the targets' resonances, or else of the few that shape the spectrum most."""
    places = list(range(len(result.resonances)))
    wants_y = any(curve.polarization == "y" for curve in result.recipe.target.curves)
    if result.layout.symmetry.diagonal and not wants_y:  # a line along y is one along x, turned
        places = [place for place in places if result.resonances[place].x_share > 0.5]
    ranked = sorted(places, key=lambda place: -_influence(result, result.resonances[place]))
    return list(target_modes(result)) or ranked[:_FEW]


def _influence(result: Result, line: Resonance) -> float:
    """Its contrast, weighed by how much of it reaches the nearest spectrum or mask target."""
    weights = []
    for curve in result.recipe.target.curves:
        start, end = curve.span(result.recipe.band.wavelength_nm)
        away = max(start - line.wavelength_nm, line.wavelength_nm - end, 0)
        weights.append(line.share(curve.polarization) / (1 + (2 * away / line.linewidth_nm) ** 2))
    return line.contrast * max(weights, default=1)
