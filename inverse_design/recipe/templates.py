"""The shipped recipes, for users to start from."""

import difflib
import importlib.resources
from pathlib import Path

from inverse_design.errors import InputError


def templates() -> dict[str, str]:
    """Each recipe's text, by name."""
    files = importlib.resources.files("inverse_design.templates").iterdir()
    recipes = sorted((file for file in files if file.name.endswith(".toml")), key=str)
    return {file.name.removesuffix(".toml"): file.read_text("utf-8") for file in recipes}


def write_template(name: str, path: Path | None) -> Path:
    texts, name = templates(), name.lower().removesuffix(".toml")
    if name not in texts:
        nearest = difflib.get_close_matches(name, texts, 1)
        hint = f"did you mean {nearest[0]!r}?" if nearest else f"there are {', '.join(texts)}"
        raise InputError(f"no template is named {name!r}; {hint}")
    path = path or Path(f"{name}.toml")
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(texts[name])
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; name another file with --out") from error
    return path
