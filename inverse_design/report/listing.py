"""A resolved recipe as TOML, without its tables of values or the folders of its files."""

import json
import re
from pathlib import Path
from typing import Any

from inverse_design.recipe.schema import Recipe


def listing(recipe: Recipe) -> str:
    tables = recipe.as_dict()
    blocks = [f"format = {tables.pop('format')}"]
    for name, table in tables.items():
        if name == "target":
            blocks += [_block(f"[[target.{kind}]]", e) for kind in table for e in table[kind]]
        else:
            blocks.append(_block(f"[{name}]", table))
    return "\n\n".join(blocks)


def _block(header: str, table: dict[str, Any]) -> str:
    tabulated = ("wavelength_nm", "values") if "values" in table else ()
    lines = [
        _entry(key, value)
        for key, value in table.items()
        if key not in tabulated and value not in ([], {})
    ]
    if tabulated:
        lines.append(f"# {len(table['values'])} values, listed in result.json")
    return "\n".join([header, *lines])


def _entry(key: str, value: Any) -> str:
    is_path = key in ("file", "folder") and isinstance(value, str)
    key = key if re.fullmatch(r"[\w-]+", key, re.ASCII) else _toml(key)
    return f"{key} = {_toml(Path(value).name if is_path else value)}"


def _toml(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_toml, value))}]"
    if not isinstance(value, dict):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value.get("name"), str):
        return _toml(value["name"])
    derived = ("n", "k") if "file" in value else ()
    return f"{{ {', '.join(_entry(*each) for each in value.items() if each[0] not in derived)} }}"
