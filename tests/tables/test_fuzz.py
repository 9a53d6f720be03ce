"""Seeded mutations of sound files: each reader gives a sane value, or raises InputError."""

import datetime
import io
import json
import random
import re
import zipfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import gdstk
import numpy as np
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import inverse_design as qd
from inverse_design.io.gds import read_material as read_gds
from inverse_design.io.maps import map_bytes, read_map
from inverse_design.models.importing.folder import ImportOptions, import_folder
from inverse_design.models.stored import as_dataset, file_errors
from inverse_design.physics.materials.material import read_material
from inverse_design.recipe.variation import read_values
from inverse_design.runtime.files import blamed_on
from inverse_design.tables.spectra import Wanted, read_spectrum
from surrogate import Model
from tests.oversized import STORED, copied, nested, npy, written, zipped

NUMBERS = "0 -1 1 2 33 1e-320 1e-9 1e9 1e308 -1e308 1e999 nan inf NaN 1,5 25% true null [] {} ''"
WORDS = [*NUMBERS.encode().split(), b"9" * 30, b'""', b"[1, 2]", b'"x"', b""]
MARKS = [each.encode() for each in "\n\r\t ,;|\"'#%![]{}=:.-*&\\\0\u00b5\uff11\u00b2\ufeff"]


def mutated(data, rng):
    """With a few changes to its bytes, its words or its lines; in an archive, mostly a member's."""
    if data.startswith(b"PK") and rng.random() < 0.8:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            members = {name: archive.read(name) for name in archive.namelist()}
        name = rng.choice(sorted(members))
        return zipped(members | {name: mutated(members[name], rng)})
    for _ in range(rng.choice((1, 1, 1, 2, 5))):
        at, lines = rng.randrange(len(data) + 1), data.splitlines(True) or [b""]
        line, other = rng.randrange(len(lines)), rng.choice(lines)
        start, end = rng.choice([m.span() for m in re.finditer(rb"[\w.]+", data)] or [(0, 0)])
        low, high = rng.choice([m.span() for m in re.finditer(rb"\d[\d.]*", data)] or [(0, 0)])
        data = rng.choice(
            [
                data[:at] + rng.randbytes(1) + data[at + 1 :],
                data[:at] + rng.choice(MARKS) + data[at + rng.randrange(2) :],
                data[:at] + data[at + rng.choice((1, 8, len(data))) :],
                data[:start] + rng.choice(WORDS) + data[end:],
                data[:low] + rng.choice(WORDS) + data[high:],
                b"".join([*lines[:line], other, *lines[line + rng.randrange(2) :]]),
            ]
        )
    return data


def recipe(path):
    return json.dumps(qd.load_recipe(path).as_dict(), allow_nan=False)


def spectrum(path):
    wavelengths, values, *_ = read_spectrum(path, Wanted("T", "x"))
    return (np.diff([0, *wavelengths]) > 0).all() and np.isfinite([wavelengths, values]).all()


def material(path):
    with blamed_on(path):
        known = read_material(path, None).around(1550, 1560)
    index = known.index(np.array(known.range_nm))
    return np.isfinite(index).all() and (index.real > 0).all() and (index.imag >= 0).all()


def pixels(path):
    share = read_map(path, None, False).share
    return share.ndim == 2 and 0 <= share.min() <= share.max() <= 1


def polygons(path):
    return read_gds(path).is_valid


def manifest(path):
    for name in "ab":
        written(f"{name}.csv", TABLE.replace("Tx", "T"))
    data, *_ = import_folder(path, ImportOptions("exp(-iwt)", False, False, 4, False, None, False))
    data.save("imported")
    return len(as_dataset("data", "imported"))


def sample(path):
    return manifest(written("designs.csv", f"file,a\n{path},1"))


def data_set(path):
    data, _ = as_dataset("data", path)
    return data.parameters.isfinite().all() and len(data.scattering) == len(data.names)


def model(path):
    path.replace(copied("model") / path.name)
    with file_errors(path):
        return all(each.isfinite().all() for each in Model.load("model").network.parameters())


def finished(path):
    path.replace(copied("finished") / path.name)
    return qd.export("finished")[0].stat().st_size


def workbook():
    (book := openpyxl.Workbook()).active.append(["nm", "Tx"])
    for count in range(5):
        book.active.append([1500 + count, 0.1 * count])
    book.save("sound.xlsx")
    with zipfile.ZipFile("sound.xlsx") as archive:  # without the time of saving
        return zipped({n: archive.read(n) for n in archive.namelist() if "docProps" not in n})


def layout():
    wire = gdstk.FlexPath([(0, 0), (90, 40)], 20, ends="round", simple_path=True, layer=1)
    top, library = gdstk.Cell("UNIT").add(nested(2, 2), wire), gdstk.Library(unit=1e-9)
    library.add(top, *sorted(top.dependencies(True), key=lambda cell: cell.name))
    library.write_gds("sound.gds", timestamp=datetime.datetime(2000, 1, 1))
    return Path("sound.gds").read_bytes()


class Reader(NamedTuple):
    read: Callable[[Path], object]  # true if the value is sane
    sound: str | bytes | Callable[[], bytes]
    trials: int = 150


RECIPE = """format = 1
[device]
kind = "phc"
period_nm = [560, 780]
thickness_nm = 220
material = { n = 3.48, k = 0.01 }
substrate = "SiO2"
below = [{ material = 2.0, thickness_nm = 100 }]
[band]
wavelength_nm = [1450, 1650]
[[target.resonance]]
wavelength_nm = 1550
q = 300
clear_nm = 10
[[target.mask]]
quantity = "reflection"
wavelength_nm = [1500, 1600]
min = 0.1
[[target.spectrum]]
quantity = "transmission"
wavelength_nm = [1500, 1600]
values = [0.2, 0.3]
[fabrication]
min_area_nm2 = 100
edge_error_nm = 2
bias_nm = 3
[monte_carlo]
roughness_nm = 1
"""
TABLE = "Sample 1\nWavelength (nm),Tx\n" + "".join(f"{1500 + n}.5,0.{n}\n" for n in range(8))
YAML = """DATA:
  - type: formula 4
    wavelength_range: 0.4 2.0
    coefficients: 5.9 0.24 0 0.08 1 0 0 0 1 0.01 2
  - type: tabulated k
    data: |
        0.5 0.1
        1.9 0.0
"""
POINTS = "".join(f"{n} 0.1 {n} 0.5 20 0.5 20 0.1 0\n" for n in range(1, 25))
VERSION_2 = (
    "[Version] 2.0\n# GHz S MA R 50\n[Number of Ports] 2\n[Reference] 50 75\n[Network Data]\n"
)
GREYS = np.random.default_rng(0).random((6, 5))
ARRAYS = {"frequency_ghz.npy": npy(np.arange(1, 25)), "s.npy": npy(np.full((24, 1, 1), 0.5j))}
READERS = {
    "recipe.toml": Reader(recipe, RECIPE, 300),
    "spectrum.csv": Reader(spectrum, TABLE, 300),
    "spectrum.txt": Reader(spectrum, "XUNITS nm\n#DATA\n1 500,5\t25%\n1 600,5\t30%\nMean\t27%\n"),
    "spectrum.xlsx": Reader(spectrum, workbook, 60),
    "material.yml": Reader(material, YAML),
    "material.csv": Reader(material, "wl,n\n1.5,3.4\n1.6,3.3\n\nwl,k\n1.5,0.1\n1.6,0.2\n"),
    "permittivity.txt": Reader(material, "eV e1 e2\n0.7 12 0.1\n0.8 12.1 0.2\n0.9 12.2 0.3\n"),
    "map.png": Reader(pixels, map_bytes(GREYS, ".png")),
    "map.npy": Reader(pixels, map_bytes(GREYS, ".npy")),
    "map.csv": Reader(pixels, map_bytes(GREYS, ".csv")),
    "cell.gds": Reader(polygons, layout),
    "designs.csv": Reader(manifest, 'file;Radius (nm);note\na.csv;1,5;"one"\nb.csv;2,5;two\n', 60),
    "sample.s2p": Reader(sample, "! Port[1] = in\n# GHz S MA R 50\n" + POINTS, 60),
    "sample.ts": Reader(sample, VERSION_2 + POINTS + "[End]\n", 60),
    "sample.npz": Reader(sample, zipped(ARRAYS), 60),
    "sample.csv": Reader(
        sample, "f (MHz),S21 (dB),S21 phase (deg)\n1,-3,10\n2,-4,20\n3,-5,30\n", 60
    ),
    "data.safetensors": Reader(data_set, (STORED / "data.safetensors").read_bytes, 60),
    "card.json": Reader(model, (STORED / "model/card.json").read_bytes, 60),
    "weights.safetensors": Reader(model, (STORED / "model/weights.safetensors").read_bytes, 40),
    "result.json": Reader(finished, (STORED / "finished/result.json").read_bytes, 4),
}


def sound_file(name):
    sound = READERS[name].sound
    return written(name, sound() if callable(sound) else sound)


def outcome(name, sound, seed):
    try:
        return (
            "sane"
            if READERS[name].read(written(name, mutated(sound, random.Random(seed))))
            else seed
        )
    except qd.InputError:
        return "refused"


@pytest.mark.parametrize("name", READERS)
def test_a_mutated_file_is_read_sanely_or_refused(name):
    sound = sound_file(name).read_bytes()
    assert READERS[name].read(Path(name))
    outcomes = Counter(outcome(name, sound, seed) for seed in range(READERS[name].trials))
    assert outcomes["refused"]
    assert outcomes.keys() <= {"sane", "refused"}


@settings(max_examples=100)
@given(st.lists(st.sampled_from([*NUMBERS.split(), *":::,,e. "]), max_size=7).map("".join))
def test_a_sweeps_values_are_few_and_distinct_or_refused(text):
    try:
        values = read_values(text)
    except qd.InputError as error:
        assert str(error).startswith("values: ")
    else:
        assert 1 <= len(set(values)) == len(values) <= 200
