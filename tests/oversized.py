"""Input past each limit. As a module to run, it caps its own memory and processor time, tries every
case in the working folder, and prints each one's refusal as a line of JSON."""

import io
import json
import os
import resource
import shutil
import struct
import zipfile
import zlib
from functools import partial
from pathlib import Path

import gdstk
import numpy as np
import openpyxl
import safetensors.torch
import torch

import inverse_design as qd
from inverse_design.recipe.variation import read_values
from surrogate import Dataset
from tests.support import DATA, recipe_file, slab_a

MEMORY, SECONDS = 2_000_000_000, 90
STORED = DATA / "format_1"
TABLE = "nm,T\n1500,0.5\n1600,0.4\n"


def written(name, content):
    """From text, bytes, a size in bytes, or a function that makes the file."""
    (path := Path(name)).unlink(missing_ok=True)
    if callable(content):
        content(path)
    elif isinstance(content, int):
        path.touch()
        os.truncate(path, content)
    else:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def recipe(content):
    return qd.load_recipe(written("own.toml", content))


def spectrum(content, name="t.csv"):
    target = {"file": written(name, content).name, "quantity": "transmission"}
    return qd.load_recipe(recipe_file(spectra=[target]))


def material(content, name="m.yml"):
    return qd.load_recipe(recipe_file(material=written(name, content).name))


def geometry(name, content):
    return qd.simulate(recipe_file(), written(name, content))


def sample(name, content):
    written(name, content)
    return qd.dataset(written("designs.csv", f"file,a\n{name},1\n"), time="-iwt")


def manifest(content):
    return qd.dataset(written("designs.csv", content))


def scattering(wavelengths=1550, **keywords):
    return qd.scattering(recipe_file(), slab_a(), wavelengths, **keywords)


def copied(name):
    shutil.rmtree(name, ignore_errors=True)
    return Path(shutil.copytree(STORED / name, name))


def model(name, content):
    written(copied("model") / name, content)
    return qd.evaluate("model", STORED / "data.safetensors")


def card(**changes):
    fields = json.loads((STORED / "model/card.json").read_text())
    for key, value in changes.items():
        fields[key] = fields[key] | value if isinstance(value, dict) else value
    return model("card.json", json.dumps(fields))


def weights(change):
    stored = safetensors.torch.load_file(STORED / "model/weights.safetensors")
    changed = {name: change(each).contiguous() for name, each in stored.items()}
    return model("weights.safetensors", safetensors.torch.save(changed))


def data(metadata=None, **changes):
    with safetensors.safe_open(STORED / "data.safetensors", "pt") as file:
        arrays, metadata = file.get_tensors(), file.metadata() | (metadata or {})
    arrays |= {name: change(arrays[name]).contiguous() for name, change in changes.items()}
    return qd.train(written("d.safetensors", safetensors.torch.save(arrays, metadata)))


def result(content=None, **changes):
    path = copied("finished") / "result.json"
    written(path, content or json.dumps(json.loads(path.read_text()) | changes))
    return qd.export("finished")


def gds(*elements, unit=1e-9):
    top, library = gdstk.Cell("UNIT").add(*elements), gdstk.Library(unit=unit, precision=unit)
    library.add(top, *top.dependencies(True))
    return geometry("g.gds", partial(library.write_gds, max_points=0))


def square(side=2):
    return gdstk.rectangle((0, 0), (side, side), layer=1)


def nested(levels, count=1, pitch=3):
    element = square()
    for level in range(levels):
        cell = gdstk.Cell(f"level{level}").add(element)
        element = gdstk.Reference(cell, columns=count, rows=count, spacing=(pitch, pitch))
    return element


def combs(count=12, teeth=500):
    x = np.arange(2 * teeth) * 600 // (2 * teeth)
    y = 20 * (np.arange(2 * teeth) % 2) + 5
    edge = np.column_stack([x, y])
    return [gdstk.Polygon([*edge, (599, 0), (0, 0)], 1).translate(0, 26 * n) for n in range(count)]


def png(width, height):
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + zlib.crc32(kind + body).to_bytes(4)

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 1, 0, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(bytes(1000)))


def npy(values=None, shape=None):
    file = io.BytesIO()
    if shape:
        header = {"descr": "<f8", "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
    else:
        np.save(file, values)
    return file.getvalue()


def zipped(members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(file := io.BytesIO(), "w", method, compresslevel=1) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def npz(points, power):
    axis = npy(np.linspace(1500, 1600, points))
    return zipped({"wavelength_nm.npy": axis, "power.npy": power})


def xlsx(rows, prolog="", shared=""):
    """A sheet with these rows in XML, and one shared string."""
    openpyxl.Workbook().save(file := io.BytesIO())
    with zipfile.ZipFile(file) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    space = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
    sheet = f"{prolog}<worksheet {space}><sheetData>{rows}</sheetData></worksheet>"
    members["xl/worksheets/sheet1.xml"] = sheet
    kind = "application/vnd.openxmlformats-officedocument.spreadsheetml.sharedStrings+xml"
    part = f'<Override PartName="/xl/sharedStrings.xml" ContentType="{kind}"/></Types>'
    members["[Content_Types].xml"] = members["[Content_Types].xml"].replace(
        b"</Types>", part.encode()
    )
    members["xl/sharedStrings.xml"] = f"<sst {space}><si><t>{shared}</t></si></sst>"
    return zipped(members)


def sheet(*parts, **keywords):
    return spectrum(xlsx(*parts, **keywords), "t.xlsx")


def giant_training():
    spectra = np.full((12, 20, 1, 1), 0.5 + 0j)
    maps = np.random.default_rng(0).random((12, 8, 8))
    given = Dataset.of({}, [np.linspace(1500, 1600, 20)] * 12, spectra, maps=maps)
    return qd.train(given, width=1024, depth=32)


OPTIONS = "# GHz S RI R 50\n"
SPECIAL = "a folder, a pipe or a device"
NAN, GIANT = float("nan"), {"width": 1024, "depth": 32, "pixels": 192}
SCRIBBLE = np.random.default_rng(0).integers(600, size=(8000, 2))

# Each is what the refusal must say, and the call.
CASES = [
    ("own.toml.*limit of 1000000 bytes", lambda: recipe(10**11)),
    ("own.toml.*limit of 50 levels", lambda: recipe("a." * 400_000 + "a = 1")),
    ("own.toml.*limit of 50 levels", lambda: recipe("[" + '"a,".' * 150_000 + "a]")),
    ("own.toml.*limit of 50 levels", lambda: recipe("a = " + "[" * 500_000)),
    ("own.toml.*limit of 50 levels", lambda: recipe("a = " + "[" * 60 + "]" * 60)),
    ("own.toml.*limit", lambda: recipe("format = 0x" + "f" * 9000)),
    (f"own.toml.*{SPECIAL}", lambda: recipe(os.mkfifo)),
    (SPECIAL, lambda: qd.load_recipe(".")),
    ("null", lambda: qd.load_recipe("a\0b")),
    (
        "below.*at most 40",
        lambda: qd.load_recipe(recipe_file(below=[{"material": "Si", "thickness_nm": 9}] * 999)),
    ),
    ("1 to 200", lambda: read_values("0:1e300:1e-300")),
    ("t.csv.*limit of 30000000 bytes", lambda: spectrum(10**11)),
    ("t.csv.*limit of 1000000 lines", lambda: spectrum("\n" * 29_000_000)),
    ("t.csv.*limit of 1000000 lines", lambda: spectrum("\r" * 29_000_000)),
    ("t.csv.*limit of 10000 columns", lambda: spectrum("1," * 3_000_000)),
    (
        "t.csv.*limit of 10000 columns",
        lambda: spectrum("".join(f"nm,T{n}\n1,2\n" for n in range(6000))),
    ),
    ("t.csv.*2 to 200000 rows", lambda: spectrum(TABLE + "1550,0.5\n" * 200_000)),
    (f"t.csv.*{SPECIAL}", lambda: spectrum(os.mkfifo)),
    ("t.xlsx.*limit of 50000000 bytes", lambda: sheet(" " * 50_000_000)),
    ("t.xlsx.*limit of 3000000 cells", lambda: sheet('<row><c r="ZZZ1"/></row>' * 200)),
    ("t.xlsx.*limit of 6000000 XML", lambda: sheet("<row>" + "<c/>" * 7_000_000 + "</row>")),
    (
        "t.xlsx.*limit of 50000000 characters",
        lambda: sheet("<row>" + '<c t="s"><v>0</v></c>' * 9000 + "</row>", shared="a" * 10**6),
    ),
    ("t.xlsx.*entities", lambda: sheet("&a;", '<!DOCTYPE a [<!ENTITY a "b">]>')),
    ("m.yml.*limit of 3000000 bytes", lambda: material(10**11)),
    ("m.yml.*limit of 20 levels", lambda: material("[" * 100_000)),
    ("m.yml.*limit of 10000 keys", lambda: material("[" + "a," * 1_000_000 + "]")),
    ("m.yml.*alias", lambda: material("a: &a [1, 1]\nb: [*a, *a]")),
    ("m.csv.*limit of 200000 rows", lambda: material("nm,n\n" + "1550,3\n" * 200_001, "m.csv")),
    ("g.gds.*limit of 20000000 bytes", lambda: geometry("g.gds", 10**11)),
    (f"g.gds.*{SPECIAL}", lambda: geometry("g.gds", os.mkfifo)),
    ("g.gds.*limit of 100 levels", lambda: gds(nested(101))),
    ("g.gds.*limit of 100000 vertices", lambda: gds(nested(8, 32_767))),
    (
        "g.gds.*limit of 100000 vertices",
        lambda: gds(
            *[gdstk.FlexPath([(0, 0), (9, 0)], 10**9, ends="round", simple_path=True, layer=1)]
            * 5000
        ),
    ),
    ("g.gds.*limit of 100000 crossings", lambda: gds(gdstk.Polygon(SCRIBBLE, 1))),
    ("g.gds.*limit of 1000 pieces", lambda: gds(nested(1, 40))),
    ("g.gds.*limit of 20000 corners", lambda: gds(*combs(23, 450))),
    ("g.gds.*limit of 2147483648 nm", lambda: gds(square(9), unit=1)),
    ("g.gds.*1 nm grid; check its units", lambda: gds(square(), unit=1e-15)),
    ("g.png.*limit of 4096 pixels", lambda: geometry("g.png", png(10**9, 10**9))),
    ("g.png.*limit of 150000000 bytes", lambda: geometry("g.png", 10**11)),
    ("g.npy.*limit of 4096 pixels", lambda: geometry("g.npy", npy(np.zeros((4097, 2))))),
    ("g.npy.*damaged", lambda: geometry("g.npy", npy(shape=(10**6, 10**6)))),
    (
        "g.npy.*limit of 100000 pixels",
        lambda: geometry("g.npy", npy(np.indices((400, 400)).sum(0) % 2)),
    ),
    (
        "g.npy.*limit of 1000 pieces",
        lambda: geometry("g.npy", npy(np.indices((200, 200)).sum(0) % 2 * 0.9)),
    ),
    (f"g.npy.*{SPECIAL}", lambda: geometry("g.npy", os.mkfifo)),
    ("g.csv.*limit of 4096 pixels", lambda: geometry("g.csv", "0,1\n" * 4097)),
    ("s.npz.*limit of 200000000 bytes", lambda: sample("s.npz", npz(2, bytes(200_000_000)))),
    (
        "s.npz.*limit of 200000 frequencies",
        lambda: sample("s.npz", npz(200_001, npy(np.zeros(200_001)))),
    ),
    (
        "s.npz.*limit of 10000 packed",
        lambda: sample("s.npz", zipped(dict.fromkeys(map(str, range(10_001)), ""))),
    ),
    ("s.npz.*deflate", lambda: sample("s.npz", zipped({"s.npy": ""}, zipfile.ZIP_BZIP2))),
    ("s.npz.*damaged", lambda: sample("s.npz", npz(2, npy(shape=(10**6, 10**6))))),
    (
        "s.csv.*limit of 50000000",
        lambda: sample("s.csv", "nm,S32_32 (dB)\n" + "1550.5,-3.5\n" * 150_000),
    ),
    ("s.s99999p.*limit is 1 to 32", lambda: sample("s.s99999p", OPTIONS + "1 0 0")),
    (
        "s.ts.*limit is 1 to 32",
        lambda: sample("s.ts", f"[Version] 2.0\n{OPTIONS}[Number of Ports] +9_000_000_000\n1 0"),
    ),
    ("s.s1p.*limit of 100000 characters", lambda: sample("s.s1p", "!" * 200_000)),
    ("designs.csv.*limit of 100000 samples", lambda: manifest("file,a\n" + "s,1\n" * 100_001)),
    ("designs.csv.*limit of 1000 parameters", lambda: manifest("file" + ",a" * 1_000_000)),
    (
        "designs.csv.*limit of 20000000 cells",
        lambda: manifest(",".join(["file", *map(str, range(999))]) + "\ns" * 30_000),
    ),
    (
        "d.safetensors.*limit of 8000000000 bytes",
        lambda: qd.train(written("d.safetensors", 10**11)),
    ),
    ("d.safetensors.*parameters must be", lambda: data(parameters=lambda a: a[:1])),
    ("d.safetensors.*scattering must be", lambda: data(scattering=lambda a: a[:, :, :3])),
    ("d.safetensors.*parameters must be", lambda: data(parameters=torch.Tensor.long)),
    ("d.safetensors.*omega.*finite", lambda: data(omega=lambda a: a * NAN)),
    ("d.safetensors.*nothing but NaN", lambda: data(scattering=lambda a: a * NAN)),
    (
        "d.safetensors.*limit of 192 pixels",
        lambda: data(maps=lambda a: torch.zeros(len(a), 193, 193)),
    ),
    ("d.safetensors.*not a readable", lambda: data({"names": "[" * 100_000})),
    ("d.safetensors.*recursion", lambda: data({"dataset": "[" * 100_000})),
    ("limit of 200000000 weights", giant_training),
    ("card.json.*limit of 10000000 bytes", lambda: model("card.json", 10**11)),
    (f"card.json.*{SPECIAL}", lambda: model("card.json", os.mkfifo)),
    ("card.json.*recursion", lambda: model("card.json", "[" * 100_000)),
    ("card.json.*limit of 200000000 weights", lambda: card(architecture=GIANT)),
    (
        "card.json.*channels",
        lambda: card(architecture={"channels": [{"block": 10**9, "ports": [[1]]}]}),
    ),
    (
        "card.json.*limit of 128 ports",
        lambda: card(architecture={"channels": [{"block": 0, "ports": [[1]] * 999}]}),
    ),
    ("card.json.*omega", lambda: card(domain={"omega": [1, NAN]})),
    ("card.json.*unlearnt", lambda: card(unlearnt=[[0, 99]])),
    ("weights.safetensors.*too small", lambda: card(architecture=GIANT | {"depth": 20})),
    (f"weights.safetensors.*{SPECIAL}", lambda: model("weights.safetensors", os.mkfifo)),
    (
        "weights.safetensors.*limit of 2000000000 bytes",
        lambda: model("weights.safetensors", 10**11),
    ),
    ("weights.safetensors.*finite", lambda: weights(lambda each: each * NAN)),
    ("weights.safetensors.*size mismatch", lambda: weights(lambda each: each[1:])),
    ("result.json.*limit of 300000000 bytes", lambda: result(10**11)),
    ("result.json.*limit of 10000000 values", lambda: result("[" + "[]," * 6_000_000)),
    ("result.json.*damaged", lambda: result("[" * 100_000)),
    ("result.json: period_nm.*limits", lambda: result(period_nm=float("inf"))),
    ("result.json: period_y_nm.*limits", lambda: result(period_y_nm=0)),
    ("pixels.*limits", lambda: qd.export(copied("finished"), "png", pixels=10**9)),
    ("array.*limits", lambda: qd.export(copied("finished"), array=(10**9, 1))),
    *(
        ("wavelengths_nm.*limit of 1000000", partial(scattering, each))
        for each in (
            range(100, 10**12),
            np.broadcast_to(1550, 10**12),
            [],
            "red",
            [[1], 2],
            1e300,
            10**400,
            1550j,
        )
    ),
    *(
        ("orders.*limit", partial(scattering, orders=each))
        for each in (10**5000, 9999, 0, NAN, 1e300, 2.5, "many", [121], True)
    ),
]


def outcome(call):
    try:
        call()
    except qd.InputError as error:
        return str(error)[:1000]
    return "It was accepted."


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    resource.setrlimit(resource.RLIMIT_CPU, (SECONDS, SECONDS))
    for _, call in CASES:
        print(json.dumps(outcome(call)), flush=True)
