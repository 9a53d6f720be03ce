"""A trained network with its card. Saved as a folder: card.json and weights.safetensors."""

from dataclasses import dataclass
from pathlib import Path

import safetensors
import safetensors.torch
from torch import Tensor

from surrogate.domain import Domain, Record
from surrogate.evaluation import Errors
from surrogate.expansion import Modes
from surrogate.network import Architecture, Network
from surrogate.storage import FORMAT, DamagedFileError, read_record

PRETRAINED = Path(__file__).parent / "pretrained"


class Card(Record):
    format: int = FORMAT
    domain: Domain
    architecture: Architecture
    trained_on: str
    tested_on: str
    errors: Errors

    @staticmethod
    def load(folder: Path) -> "Card":
        path = folder / "card.json"
        try:
            return read_record(Card, path.read_text("utf-8", "replace"), path)
        except OSError as error:
            raise DamagedFileError(f"{path}: {error.strerror}") from error


@dataclass(frozen=True)
class Model:
    """Answers for a batch of parameters, (designs, parameters), and only inside its domain."""

    card: Card
    network: Network

    def scattering(self, parameters: Tensor, omega: Tensor) -> Tensor:
        """S as (designs, frequencies, ports, ports), for `omega` of (designs, frequencies)."""
        self._require(parameters)
        real = omega.detach().real
        self.card.domain.require("omega", float(real.min()), float(real.max()))
        return self.network.scattering(self.network(parameters), omega)

    def modes(self, parameters: Tensor) -> Modes:
        """Every mode. Those outside the domain's band only shape the background."""
        self._require(parameters)
        return self.network.modes(self.network(parameters))

    def _require(self, parameters: Tensor) -> None:
        low, high = (end.tolist() for end in parameters.detach().aminmax(dim=0))
        for name, least, most in zip(self.card.domain.parameters, low, high, strict=True):
            self.card.domain.require(name, least, most)

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        weights = {name: value.float() for name, value in self.network.state_dict().items()}
        (folder / "weights.safetensors").write_bytes(safetensors.torch.save(weights))
        (folder / "card.json").write_text(self.card.model_dump_json(indent=1) + "\n", "utf-8")

    @staticmethod
    def load(folder: Path) -> "Model":
        card, path = Card.load(folder), folder / "weights.safetensors"
        network = Network(card.domain, card.architecture)
        try:
            network.load_state_dict(safetensors.torch.load_file(path))
        except (OSError, RuntimeError, safetensors.SafetensorError) as error:
            raise DamagedFileError(
                f"{path} does not hold this model's weights ({error})"
            ) from error
        return Model(card, network.requires_grad_(False))
