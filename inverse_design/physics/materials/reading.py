"""Materials by name, and from users' files."""

import re
from collections.abc import Sequence
from functools import cache
from importlib import resources
from pathlib import Path

from inverse_design.physics.materials.dispersion import Dispersion
from inverse_design.runtime.files import blamed_on
from inverse_design.tables.files import read_lines

_ALIASES = {
    "Si": ("silicon", "c-Si", "crystalline silicon"),
    "a-Si": ("a-Si:H", "α-Si", "amorphous silicon", "amorphous Si"),
    "SiO2": ("silica", "fused silica", "oxide", "silicon dioxide", "silicon oxide"),
    "Si3N4": ("SiN", "nitride", "silicon nitride"),
    "TiO2": ("titania", "titanium dioxide", "titanium oxide"),
    "GaAs": ("gallium arsenide",),
    "sapphire": ("Al2O3",),
    "PMMA": ("acrylic",),
    "water": ("H2O",),
    "air": ("vacuum",),
    "Au": ("gold",),
    "Ag": ("silver",),
    "Al": ("aluminium", "aluminum"),
}
BUILT_IN = tuple(_ALIASES)


def built_in(name: str) -> tuple[str, Dispersion] | None:
    """Its usual name and its data."""
    for usual, others in _ALIASES.items():
        if _plain(name) in map(_plain, (usual, *others)):
            return usual, _shipped(usual)
    return None


def read_material(path: Path, unit: str | None, columns: Sequence[str] | None = None) -> Dispersion:
    """A YAML file of refractiveindex.info, or a table. `around` then checks it across a band."""
    with blamed_on(path):
        if path.suffix.lower() not in (".yml", ".yaml"):
            from inverse_design.physics.materials.tables import from_table  # loads NumPy

            return from_table(path, unit, columns)
        if unit not in (None, "um") or columns:
            raise ValueError("a YAML material is in micrometres; leave unit and columns out")
        from inverse_design.physics.materials import database  # YAML is slow to import

        return database.from_file("\n".join(read_lines(path, database.MAX_BYTES)), path.name)


@cache
def _shipped(name: str) -> Dispersion:
    from inverse_design.physics.materials import database

    file = resources.files(__package__) / "data" / f"{name}.yml"
    return database.from_built_in(file.read_text("utf-8"))


def _plain(name: str) -> str:
    """Without case, subscripts and what joins words."""
    return re.sub(r"[\s_-]", "", name.lower()).translate(str.maketrans("₂₃₄", "234"))
