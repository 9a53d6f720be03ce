"""What every table of a recipe shares."""

import difflib
from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict, Field, model_validator


def key(meaning: str, default: Any = ..., *, left_out: str = "", **options: Any) -> Any:
    """A field, with its entry in the manual. `left_out` words a default that a validator sets."""
    return Field(default, description=meaning, json_schema_extra={"left_out": left_out}, **options)


class Table(BaseModel):
    """Keys may be in any letter case. An unknown one is an error that suggests the nearest."""

    model_config = ConfigDict(frozen=True, defer_build=True)
    header: ClassVar[str] = ""  # as a recipe writes it

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, table: Any) -> Any:
        if not isinstance(table, dict):
            raise ValueError(f"must be a table of keys, not {table!r}")
        known = [name for name, field in cls.model_fields.items() if not field.exclude]
        folded = {}
        for written, value in table.items():
            name = written.strip().lower()
            if name not in known:
                raise ValueError(f"unknown key {written!r}; {_suggestion(name, known)}")
            if name in folded:
                raise ValueError(f"{name!r} is given twice")
            folded[name] = value
        return folded

    def settle(self, **values: Any) -> None:
        """For a validator, to fill in what depends on other keys."""
        for name, value in values.items():
            object.__setattr__(self, name, value)


def _suggestion(name: str, known: list[str]) -> str:
    homes = [kind.header for kind in tables() if kind.header and name in kind.model_fields]
    if homes:
        return f"it belongs under {' or '.join(homes)}"
    if nearest := difflib.get_close_matches(name, known, 1):
        return f"did you mean {nearest[0]!r}?"
    return f"the keys here are {', '.join(known)}"


def tables(base: type[Table] = Table) -> list[type[Table]]:
    return [base, *(kind for child in base.__subclasses__() for kind in tables(child))]
