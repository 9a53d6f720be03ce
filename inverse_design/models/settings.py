"""The [model] table: a user's own surrogate. Nothing here reads it, as that would load torch."""

import hashlib
import importlib.util
from os.path import isdir, isfile
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

from pydantic import BeforeValidator, Field, ValidationInfo, model_validator

from inverse_design.runtime.errors import InputError
from inverse_design.runtime.keys import Table, beside, key, number


def _fixed_or_narrowed(value: Any) -> float | tuple[float, float]:
    if not isinstance(value, list | tuple):
        return number(value)
    if len(value) != 2:
        raise ValueError(f"must be a number or a pair [low, high], not {value!r}")
    low, high = map(number, value)
    if low > high:
        raise ValueError(f"must be [low, high], but {low:g} is above {high:g}")
    return low, high


_Port = Annotated[int, BeforeValidator(number), Field(ge=1)]
_Setting = Annotated[float | tuple[float, float], BeforeValidator(_fixed_or_narrowed)]


class OwnModel(Table):
    header: ClassVar = "[model]"

    folder: str = key(
        "The model's folder, or the name of a shipped model. A run is known by the content of its "
        "files, so a retrained model makes a different run."
    )
    ports: tuple[_Port, ...] | None = key(
        "Which of the model's ports, from 1, are `[top]`, `[top, bottom]` or "
        "`[top x, top y, bottom x, bottom y]`. Light comes from the top, and power that leaves by "
        "a port that is not listed counts as absorbed.",
        None,
        left_out="all, if there are 1, 2 or 4",
    )
    verify: bool = key(
        "`false` says that our solver does not describe the physics. Without a `[device]` it is "
        "always false.",
        True,
    )
    parameters: dict[str, _Setting] = key(
        "By the model's own names, in their own letter case: a number fixes one, and `[low, high]` "
        "narrows its range. With a `[device]`, only for fixing those that are not the geometry's.",
        default_factory=dict,
    )
    path: Path = Field(Path(), exclude=True)  # the folder, as seen from the working directory

    @model_validator(mode="after")
    def _resolved(self, info: ValidationInfo) -> Self:
        path = beside(info.context, self.folder)
        shipped = None if isdir(path) else _shipped().get(self.folder.strip().lower())  # noqa: PTH112
        self.settle(path=shipped or path)
        if self.ports is not None and len(self.ports) not in {1, 2, 4} & {len(set(self.ports))}:
            raise ValueError(
                "ports must be [top], [top, bottom] or [top x, top y, bottom x, bottom y], "
                "with no port twice"
            )
        return self

    @property
    def ranges(self) -> dict[str, tuple[float, float]]:
        given = self.parameters.items()
        return {name: each if isinstance(each, tuple) else (each, each) for name, each in given}

    @property
    def files(self) -> list[Path]:
        return [self.path / name for name in ("card.json", "weights.safetensors")]

    @property
    def fault(self) -> str | None:
        """Why the folder can't be a model's."""
        for path in self.files:
            if not isfile(path):  # noqa: PTH113 (unlike Path's, it takes a name of any length)
                return (
                    f"{self.path} holds no {path.name}; give the folder of a trained model, "
                    f"or one of those shipped: {', '.join(_shipped())}"
                )
        return None

    @property
    def identity(self) -> dict[str, Any]:
        """The keys, with the files' content in place of their folder."""
        keys = self.model_dump(mode="json", exclude={"folder"})
        return keys | {"content": list(map(_digest, self.files))}


def _shipped() -> dict[str, Path]:
    """As `surrogate.model.shipped_models`, but without importing that package."""
    package = importlib.util.find_spec("surrogate")
    assert package and package.origin
    return {each.name: each for each in sorted(Path(package.origin).parent.glob("pretrained/*/"))}


def _digest(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
