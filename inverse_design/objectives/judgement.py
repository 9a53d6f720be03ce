"""The one place that decides whether targets are met: for the verdict, the tolerable edge error,
the yield and the advice alike."""

from dataclasses import dataclass, replace

from inverse_design.objectives.fit import Spectrum, judge_curve
from inverse_design.objectives.verdict import Resonance, Verdict, judge
from inverse_design.recipe.schema import Recipe


@dataclass(frozen=True)
class Observation:
    """All that targets can ask of one pattern, with its uncertainty."""

    lines: list[Resonance]
    curves: list[Spectrum]  # for each spectrum and mask target
    failure: str = ""  # why none of it can be trusted

    def taken_as_exact(self) -> "Observation":
        lines = [each.taken_as_exact() for each in self.lines]
        return Observation(lines, [each.taken_as_exact() for each in self.curves])

    def verdicts(self, recipe: Recipe) -> list[Verdict]:
        """In the order of the recipe's targets."""
        pairs = zip(recipe.target.curves, self.curves, strict=True)
        fits = [judge_curve(target, recipe.band.wavelength_nm, each) for target, each in pairs]
        verdicts = [*judge(recipe.target.resonance, self.lines), *fits]
        if not self.failure:
            return verdicts
        return [
            replace(each, causes=(self.failure, *each.causes), strain=max(each.strain, 2.0))
            for each in verdicts
        ]
