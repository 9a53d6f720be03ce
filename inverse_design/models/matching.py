"""Puts data in a model's own units and order of parameters, or says why they don't fit it."""

from dataclasses import dataclass, replace
from pathlib import Path

from inverse_design.report.model_wording import band
from inverse_design.runtime.errors import InputError
from surrogate.dataset import Dataset
from surrogate.domain import Domain, Interval
from surrogate.model import Card

_MARGIN = 0.05  # of a range: two draws from one range never have quite the same ends


@dataclass(frozen=True)
class Frame:
    """What a model takes and gives."""

    name: str  # in a sentence
    domain: Domain
    ports: int
    pixels: int
    powers: bool

    @staticmethod
    def of_model(card: Card) -> "Frame":
        ports, pixels = len(card.architecture.channels[0].ports[0]), card.architecture.pixels
        return Frame("the model", card.domain, ports, pixels or 0, card.errors.of_powers)

    @staticmethod
    def of_data(data: Dataset) -> "Frame":
        domain, powers = data.description.domain, data.description.powers
        return Frame("the training data", domain, data.ports, data.maps.shape[-1], powers)

    def matched(self, data: Dataset, source: Path) -> Dataset:
        for own, wanted in zip(Frame.of_data(data)._traits, self._traits, strict=True):
            if own != wanted:
                raise InputError(f"{source}: it has {own}, against {wanted} in {self.name}")
        given = data.description.domain
        scale = (self.domain.unit_nm or 1) / (given.unit_nm or 1)
        order = [list(given.parameters).index(name) for name in self.domain.parameters]
        omega = scale * given.omega[0], scale * given.omega[1]
        changes = {"domain": self.domain.model_copy(update={"omega": omega})}
        data = replace(data, parameters=data.parameters[:, order], omega=scale * data.omega)
        powers = data.description.powers
        if self.powers and not powers:  # the model knows no phases
            data = replace(data, scattering=data.scattering * data.scattering.conj())
        description = data.description.model_copy(
            update=changes | {"powers": powers or self.powers}
        )
        self._require_inside(data, omega, source)
        return replace(data, description=description)

    @property
    def _traits(self) -> list[str]:
        domain, names = self.domain, ", ".join(sorted(self.domain.parameters))
        solved = f"solved designs ({domain.family}, {domain.lattice} lattice)"
        return [
            "imported samples" if domain.is_imported else solved,
            f"the parameters {names}" if names else "no parameters",
            f"{self.ports} ports",
            f"maps of {self.pixels} pixels a side" if self.pixels else "no maps",
        ]

    def _require_inside(self, data: Dataset, omega: Interval, source: Path) -> None:
        low, high = _widened(self.domain.omega)
        if omega[0] < low or omega[1] > high:
            own, wanted = (band(each, self.domain) for each in (omega, self.domain.omega))
            raise InputError(f"{source}: its band, {own}, passes that of {self.name}, {wanted}")
        for (name, ends), values in zip(
            self.domain.parameters.items(), data.parameters.T, strict=True
        ):
            low, high = _widened(ends)
            if outside := ((values < low) | (values > high)).nonzero().flatten().tolist():
                raise InputError(
                    f"{source}: {name} is outside the range of {self.name}, {ends[0]:.6g} to "
                    f"{ends[1]:.6g}, in {len(outside)} of its samples; "
                    f"{data.name(outside[0])} has {float(values[outside[0]]):.6g}"
                )


def _widened(ends: Interval) -> Interval:
    margin = _MARGIN * (ends[1] - ends[0]) + 1e-9 * abs(ends[1])
    return ends[0] - margin, ends[1] + margin
