"""A trained network with its card. Saved as a folder: card.json and weights.safetensors."""

from dataclasses import dataclass
from pathlib import Path

import safetensors
import safetensors.torch
from torch import Tensor

from surrogate.convolutional import ConvolutionalNetwork
from surrogate.dense import DenseNetwork
from surrogate.domain import Domain, Record
from surrogate.evaluation import Errors
from surrogate.expansion import Expansion, Modes
from surrogate.network import Architecture, Network
from surrogate.storage import FORMAT, DamagedFileError, read_record

PRETRAINED = Path(__file__).parent / "pretrained"


def new_network(domain: Domain, architecture: Architecture) -> Network:
    return (ConvolutionalNetwork if architecture.pixels else DenseNetwork)(domain, architecture)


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
class Prediction:
    """For a batch of designs."""

    model: "Model"
    expansion: Expansion

    def scattering(self, omega: Tensor) -> Tensor:
        """S as (designs, frequencies, ports, ports), for `omega` of (designs, frequencies)."""
        real = omega.detach().real
        self.model.card.domain.require("omega", float(real.min()), float(real.max()))
        return self.model.network.scattering(self.expansion, omega)

    @property
    def direct(self) -> Tensor:
        """S far from every mode, as (designs, ports, ports)."""
        return self.model.network.joined(self.expansion.direct[:, :, None])[:, 0]

    def modes(self) -> Modes:
        """Every mode. Those outside the domain's band only shape the background."""
        return self.model.network.modes(self.expansion)


@dataclass(frozen=True)
class Model:
    card: Card
    network: Network

    def __call__(self, parameters: Tensor, maps: Tensor | None = None) -> Prediction:
        """For parameters (designs, parameters) inside the domain, and any maps (designs, x, y)."""
        self._require(parameters)
        return Prediction(self, self.network(parameters, maps))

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
        network = new_network(card.domain, card.architecture)
        try:
            network.load_state_dict(safetensors.torch.load_file(path))
        except (OSError, RuntimeError, safetensors.SafetensorError) as error:
            raise DamagedFileError(
                f"{path} does not hold this model's weights ({error})"
            ) from error
        return Model(card, network.requires_grad_(False))
