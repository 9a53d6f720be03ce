"""From a TOML file to a resolved recipe, or to one message that says what is wrong."""

import re
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from inverse_design.errors import InputError
from inverse_design.recipe.files import read_lines
from inverse_design.recipe.limits import resolve
from inverse_design.recipe.schema import FORMAT, Recipe, RecipeWithoutDevice

MAX_BYTES = 1_000_000
_SLIPS = {
    r"=[^#\[{]*\d,\d": "write numbers with a decimal point and no commas",
    r"[“”„‘’]": 'use straight quotes (")',
    r"=\s*[\d.]+\s*[a-zA-Zµμ%]": "write the number without a unit",
    r"=\s*[a-zA-Z]": "put text in quotes",
    r"^\s*[^\s#\[][^=]*$": "write key = value, and start a comment with #",
}


def load_recipe(path: str | Path) -> Recipe:
    """Reads and validates a recipe. Raises InputError."""
    path = Path(path)
    return validated(read_tables(path), path)


def read_tables(path: Path) -> dict[str, Any]:
    """As the file has them, with no default filled in."""
    return _parsed(read_lines(path, MAX_BYTES), path)


def dotted(place: Iterable[str | int]) -> str:
    """A key as messages name it, with lists counted from 1."""
    return "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in place)[1:]


def revised(recipe: Recipe, **tables: dict[str, Any]) -> Recipe:
    """The recipe with some keys replaced, and validated again. A value of None changes nothing."""
    fields = {name: value for name, value in recipe if not Recipe.model_fields[name].exclude}
    for table, keys in tables.items():
        given = {key: value for key, value in keys.items() if value is not None}
        fields[table] = dict(fields[table]) | given
    result = validated(fields, recipe.source)
    same_period = not recipe.has_device or result.device.sizes[::2] == recipe.device.sizes[::2]
    return result.model_copy(update={"notes": recipe.notes}) if same_period else result


def _parsed(lines: list[str], path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads("\n".join(lines) + "\n")
    except (ValueError, RecursionError) as error:
        message = f"{path}: not valid TOML: {error}"
        if place := re.search(r"at line (\d+)", str(error)):
            line = lines[int(place[1]) - 1].strip()[:200]
            hints = [hint for slip, hint in _SLIPS.items() if re.search(slip, line)]
            message += f" in {line!r}" + (f"; {hints[0]}" if hints else "")
        raise InputError(message) from error


def validated(fields: dict[str, Any], path: Path) -> Recipe:
    version = next((value for key, value in fields.items() if key.lower() == "format"), FORMAT)
    if version not in (FORMAT, str(FORMAT)):
        raise InputError(
            f"{path}: format: this release reads format {FORMAT}, not {version!r}; "
            "a newer recipe needs a newer qnm-design"
        )
    tables = {key.strip().lower() for key, value in fields.items() if value is not None}
    kind = RecipeWithoutDevice if "model" in tables and "device" not in tables else Recipe
    try:
        recipe = kind.model_validate(fields, context=path.parent)
    except ValidationError as error:
        first = error.errors()[0]
        cause = first["msg"].removeprefix("Value error, ").replace("Input should be", "must be")
        if first["type"] == "missing":
            cause = "required, but missing"
        elif first["type"] != "value_error":
            cause += f", not {first['input']!r}"
        message = ": ".join(filter(None, [dotted(first["loc"]), cause[:400]]))
        raise InputError(f"{path}: {message}") from None
    return resolve(recipe.model_copy(update={"source": path}))
