"""Importing, training and scoring, against a single resonance of coupled-mode theory."""

import inspect
import itertools
import json
import pickle
import tomllib
import zipfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
import torch

import inverse_design as qd
from inverse_design.api import datasets
from inverse_design.models.importing import spectrum
from inverse_design.runtime import progress
from surrogate import Dataset, training
from surrogate.rational import time_sign
from tests.support import CIRCLE_MODEL, DATA, command, recipe_file

SAMPLES = Path(__file__).parents[3] / "shared/samples/touchstone"
needs_samples = pytest.mark.skipif(not SAMPLES.exists(), reason="the outside samples are absent")
LIGHT, Q = 299792458, 100
GRID = np.linspace(1600, 1500, 60)
TINY = {"steps": 20, "width": 8, "depth": 1, "modes": 2}


def notch(centre=1550, nm=GRID):
    """With exp(−iωt)."""
    r = -1 / (1 - 2j * Q * (centre / nm - 1))
    return np.moveaxis(np.array([[r, 1 + r], [1 + r, r]]), -1, 0)


def touchstone(name, s, nm=GRID, ohms=50):
    pairs = s.conj().transpose(0, 2, 1).reshape(len(s), -1).copy().view(float)
    np.savetxt(name, np.column_stack([LIGHT / nm, pairs]), header=f"GHz S RI R {ohms}")


def table(name, columns):
    rows = np.column_stack(list(columns.values()))
    np.savetxt(name, rows, "%.10g", ",", header=",".join(columns), comments="")


def listed(*files):
    Path("designs.csv").write_text("file,n\n" + "".join(f"{f},{n}\n" for n, f in enumerate(files)))


def imported(*files, **options):
    listed(*files)
    return qd.dataset(".", "out.safetensors", force=True, **options).data


def family(name, centres, top=1600, **options):
    """Each sample has its own uneven grid."""
    Path(name).mkdir()
    random, rows = np.random.default_rng(0), ["file,centre_nm,side"]
    for n, centre in enumerate(centres):
        nm = np.sort([top, *random.uniform(3100 - top, top, 40 + n), 3100 - top])[::-1]
        touchstone(f"{name}/${n}$.s2p", notch(centre, nm), nm)
        rows.append(f"${n}$.s2p,{centre},7")
    Path(name, "designs.csv").write_text("\n".join(rows))
    return qd.dataset(name, **options).path


def interrupting(monkeypatch, after):
    @contextmanager
    def bar(label, total):
        steps = iter(range(total))

        def advance(count=1):
            if next(steps) == after:
                raise KeyboardInterrupt

        yield advance

    monkeypatch.setattr(progress, "bar", bar)


@needs_samples
@pytest.mark.parametrize(
    ("name", "power"),
    [
        ("ind_MA.s2p", 0.921918),
        ("awr_tlinp_DB.s2p", 0.998571),
        ("Agilent_E5071B_DB.s4p", 5.58877e-6),
    ],
)
def test_real_touchstone_files_read_rightly(name, power):
    assert imported(SAMPLES / name).scattering[0, 0, 1, 0].abs() ** 2 == pytest.approx(power, 1e-5)


@needs_samples
def test_a_transistor_is_named_for_its_gain():
    with pytest.raises(qd.InputError, match=r"fet_RI.s2p \(line 3\): it is active: it has gain"):
        imported(SAMPLES / "ind_MA.s2p", SAMPLES / "fet_RI.s2p")


def test_every_format_gives_the_same_matrices():
    s = notch() * [[1, 0.5], [1, 0.5]]  # not reciprocal, so that a transpose shows
    r, t = s[:, 0, 0], s[:, 1, 0]
    touchstone("a.s2p", np.concatenate([s[:1], s]), np.array([np.inf, *GRID]))
    np.savez("b.npz", frequency_THz=LIGHT / GRID[::-1] / 1e3, S=s[::-1])
    table("c.csv", {"Wavelength (um)": GRID / 1e3, "Re(S21)": t.real, "Im(S21)": t.imag})
    phases = {"S21 phase (deg)": np.angle(t, True), "arg(S11) [rad]": np.angle(r)}
    sizes = {"S21 (dB)": 20 * np.log10(abs(t)), "|S11|": abs(r)}
    table("d.csv", {"Freq (MHz)": 1e3 * LIGHT / GRID} | sizes | phases)
    assert np.allclose(imported("a.s2p").scattering[0], s)
    data = imported("b.npz", "c.csv", "d.csv", time="e^{-iωt}")
    assert np.allclose(2 * np.pi * data.description.domain.unit_nm / data.omega.real.numpy(), GRID)
    assert np.allclose(data.scattering[0], s)
    assert np.allclose(data.scattering[1:, :, 1, 0], t)
    assert np.allclose(data.scattering[2, :, 0, 0], r)
    assert data.scattering[1:, :, :, 1].isnan().all()


@pytest.mark.parametrize("shape", ["Upper", "Lower"])
def test_a_triangle_in_version_2_is_mirrored(shape):
    Path("a.ts").write_text(
        "[Version] 2.0\n# GHz S RI R 50\n[Number of Ports] 2\n[Two-Port Data Order] 21_12\n"
        f"[Matrix Format] {shape}\n[Network Data]\n1 .1 0 0 .2 .3 0\n2 .1 0 0 .2 .3 0\n[End]\n"
    )
    assert np.allclose(imported("a.ts").scattering[0], [[0.1, -0.2j], [-0.2j, 0.3]])


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("T", 0.25),
        ("%T", 25),
        ("Transmission (%)", 25),
        ("|S21|^2", 0.25),
        ("abs(S21)", 0.5),
        ("S21_dB", -6.0206),
    ],
)
def test_powers_alone_need_no_convention(name, value):
    table("a.csv", {"wavelength_nm": GRID, name: 0 * GRID + value, "T error": 0 * GRID})
    data = imported("a.csv")
    assert data.description.powers
    assert np.allclose(data.scattering[0, :, 1, 0], 0.25)


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["S21"], "amplitude or power"),
        (["Re(S21)"], "imaginary"),
        (["|S21|", "S21 phase"], "no unit"),
    ],
)
def test_an_ambiguous_column_is_refused(names, cause):
    table("a.csv", {"wavelength_nm": GRID} | dict.fromkeys(names, 0 * GRID + 0.5))
    with pytest.raises(qd.InputError, match=cause):
        imported("a.csv", time="-iwt")


def test_the_time_convention_is_required_and_checked():
    np.savez("a.npz", wavelength_nm=GRID, s=notch().conj())
    for time, advice in ((None, "does not state"), ("exp(-iwt)", r"grow in time.*--time=\+jwt")):
        with pytest.raises(qd.InputError, match=advice):
            imported("a.npz", time=time, skip_bad=True)
    assert np.allclose(imported("a.npz", time="exp(+jwt)").scattering[0], notch())
    assert np.allclose(imported("a.npz", powers=True).scattering[0], abs(notch()) ** 2)


@pytest.mark.parametrize("noise", [0, 0.01, 0.03])
def test_neither_noise_nor_a_moved_plane_passes_for_a_fault(noise):
    nm, random, files = np.linspace(1600, 1500, 150), np.random.default_rng(1), []
    for turns in (-12, -3, -1, -0.3, 0.3, 3):
        delay = np.exp(2j * np.pi * turns * (1 / nm - 1 / 1600) / np.ptp(1 / nm))[:, None, None]
        for centre in (1000, 1550):
            s = notch(centre, nm) * delay + noise * random.normal(size=(150, 2, 4)).view(complex)
            assert time_sign(1 / nm, s) >= 0
            files.append(f"{len(files)}.s2p")
            touchstone(files[-1], s, nm)
    assert len(imported(*files)) == 12


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("unpickled"),)


def test_every_bad_sample_is_named_with_its_cause(monkeypatch):
    monkeypatch.setattr(spectrum, "MAX_BYTES", 100_000)
    good = [f"good{n}.s2p" for n in range(3)]
    for name in (*good, "cut.s2p", "twin.s2p"):
        touchstone(name, notch())
    Path("cut.s2p").write_text(Path("cut.s2p").read_text()[:-60])
    touchstone("gain.s2p", notch() * 1.1)
    touchstone("hidden.s2p", 0 * notch() + 0.65)  # no sum of powers shows it
    touchstone("one.s1p", notch()[:, :1, :1])
    touchstone("ohms.s2p", notch(), ohms=75)
    touchstone("far.s2p", notch(), GRID / 2)
    touchstone("falling.s2p", notch()[::-1], GRID[::-1])
    touchstone("sign.s2p", notch().conj())
    touchstone("nan.s2p", np.where(GRID[:, None, None] == 1600, np.nan, notch()))
    touchstone("other.s2p", notch(1560))
    Path("pickle.s2p").write_bytes(pickle.dumps(Trap(), 0))
    np.savez("pickle.npz", wavelength_nm=GRID, s=np.array([Trap()]))
    np.savez("power.npz", wavelength_nm=GRID, power=abs(notch()) ** 2)
    with zipfile.ZipFile("bomb.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("s.npy", bytes(200_000))
    causes = {
        "cut.s2p": "cut short",
        "gain.s2p": "1.21 times",
        "hidden.s2p": "1.69 times",
        "one.s1p": "1 port,",
        "ohms.s2p": "75 ohms",
        "far.s2p": "hardly overlaps",
        "falling.s2p": "ascend",
        "sign.s2p": "time sign",
        "nan.s2p": "no finite",
        "pickle.s2p": "option line",
        "pickle.npz": "no array",
        "power.npz": "powers alone",
        "bomb.npz": "unpacked",
        "absent.s2p": "missing",
        "twin.s2p": "other.s2p",
    }
    listed(*good, *causes)
    with Path("designs.csv").open("a") as file:
        file.write(f"other.s2p,{len(good) + len(causes) - 1}\ngood0.s2p,0\ngood1.s2p,1O\n")
    causes |= {"other.s2p": "twin.s2p", "good1.s2p": "'1O'"}
    refused = command("dataset", ".", "--out", "d")
    assert (refused.exit_code, Path("d").exists()) == (2, False)
    skipped = command("dataset", ".", "--out", "d", "--skip-bad")
    for text in (refused.stderr, skipped.stdout):
        for name, cause in causes.items():
            assert cause in next(
                line for line in text.splitlines() if f" {name} (line" in line.split("): ")[0][:40]
            )
    assert Dataset.load("d").names == tuple(good)
    assert not Path("unpickled").exists()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_manifest_from_a_spreadsheet(encoding):
    Path("runs").mkdir()
    for name in "ab":
        touchstone(f"runs/{name}.s2p", notch())
    text = "Sweep 3;;;\r\n\r\n File ;Radius (nm);Gap [µm];Note\r\n"
    text += 'runs\\A.s2p;120,5;1,250;"two\nlines"\r\n;;;\r\n'
    Path("Designs.CSV").write_bytes((text + "runs\\b.s2p;1.300,5;０,５;\r\n").encode(encoding))
    data = qd.dataset(".", "d").data
    assert list(data.description.domain.parameters) == ["radius_nm", "gap_um"]
    assert data.parameters.tolist() == [[120.5, 1.25], [1300.5, 0.5]]


@pytest.mark.parametrize(
    ("header", "values", "is_read"),
    [
        ("ID", [907, 13, 55, 4000], False),
        ("Sample no.", [2, 4, 6, 8], False),
        ("Essai", [14, 11, 12, 15], False),
        ("Essai (count)", [14, 11, 12, 15], True),
        ("width_nm", [100, 101, 102, 103], True),
        ("index", [1.5, 2, 2.5, 3], True),
        ("holes", [1, 2, 1, 2], True),
        ("width", [100, 110, 120, 130], True),
    ],
)
def test_serial_numbers_are_no_parameter(header, values, is_read):
    touchstone("a.s2p", notch())
    rows = [f"a.s2p,{value},{row / 7}" for row, value in enumerate(values)]
    Path("designs.csv").write_text("\n".join([f"file,{header},gap", *rows]))
    result = qd.dataset(".", "d")
    assert result.data.parameters[:, 0].tolist() == (
        values if is_read else [0, 1 / 7, 2 / 7, 3 / 7]
    )
    assert ("holds serial numbers, and was not read" in result.summary) != is_read


def test_a_data_set_is_written_alike_each_time_and_keeps_its_names():
    touchstone("é.s2p", notch())
    data = imported("é.s2p")
    assert {data.to_bytes() for _ in range(20)} == {Path("out.safetensors").read_bytes()}
    assert Dataset.load("out.safetensors").names == ("é.s2p",)


WRONG = 7, 1.5, b"a", ["a"], {"a": 1}, object(), np.zeros(3), "no\0"


@pytest.mark.parametrize("call", [qd.dataset, qd.train, qd.evaluate])
def test_an_argument_of_the_wrong_type_is_named(call):
    data = family("notch", np.linspace(1530, 1570, 10))
    sound = {"source": "notch", "data": data, "model": DATA / "format_2/model"}
    names = list(inspect.signature(call).parameters)
    for name, value in itertools.product(names, WRONG):
        if type(value) is int and name in ("pixels", "steps", "seed", "modes", "width", "depth"):
            value = True
        given = {key: each for key, each in sound.items() if key in names} | {name: value}
        is_recipe = isinstance(value, dict) and (name == "source" or call is qd.train)
        with pytest.raises(qd.InputError, match="'a'" if is_recipe and name == names[0] else name):
            call(**given)
    assert all(name in call.__doc__ for name in names)


def test_results_show_themselves_in_a_line():
    family("notch", np.linspace(1530, 1570, 10))
    made = qd.dataset("notch")
    trained = qd.train(made.data, "model", **TINY)
    assert repr(made) == "<DatasetResult: 10 samples in notch.safetensors>"
    for result in (trained, qd.evaluate(trained.folder)):
        assert "rms error" in repr(result)
        assert len(repr(result)) < 100


def test_maps_are_averaged_over_areas_and_seen_as_on_screen():
    image = np.zeros((6, 6), np.uint8)
    image[:2, :1] = 255  # the top left
    PIL.Image.fromarray(image).save("a.png")
    touchstone("a.s2p", notch())
    Path("designs.csv").write_text("file,map\na.s2p,a.png")
    expected = np.zeros((4, 4))
    expected[0, 2:] = 2 / 9, 2 / 3
    assert np.allclose(qd.dataset(".", "d", pixels=4).data.maps[0], expected)
    assert qd.dataset(".", "d", pixels=4).path == Path("d")
    with pytest.raises(qd.InputError, match="--force"):
        qd.dataset(".", "d", pixels=4, tone="etched")
    assert np.allclose(
        qd.dataset(".", "d", pixels=4, tone="etched", force=True).data.maps[0], 1 - expected
    )


def test_a_trained_model_finds_the_resonance_and_is_scored_in_other_units():
    data = family("notch", np.linspace(1530, 1570, 20))
    options = ("--steps", 300, "--width", 32)
    assert "2 held-out samples" in command("train", data, *options).stdout
    card = json.loads(Path("models/notch/card.json").read_text())
    held_out = qd.evaluate("models/notch").as_dict()
    assert held_out["scattering_mse"] == pytest.approx(card["errors"]["scattering_mse"])
    assert held_out["trained_on"] == 0
    assert held_out["scattering_mse"] < 1e-3

    family("narrow", [1530, 1551], top=1590)
    Path("narrow/designs.csv").write_text("side,file,centre_nm\n7,$0$.s2p,1530\n7,$1$.s2p,1551")
    other = qd.dataset("narrow", force=True).data
    result = qd.evaluate("models/notch", other, "scores")
    nm = 2 * np.pi * 1510 / other.omega[1].real.numpy()
    answer = result.comparison.model.predict({"centre_nm": 1551}, nm)
    rms = np.mean(abs(answer.scattering - notch(1551, nm)) ** 2) ** 0.5
    written = json.loads(Path("scores/evaluation.json").read_text())
    assert {e["name"]: e["rms"] for e in written["samples"]}["$1$.s2p"] == pytest.approx(rms)
    poles = result.comparison.true_poles
    assert 2 * np.pi * 1500 / poles.real == pytest.approx([1530, 1551])
    assert -poles.real / poles.imag / 2 == pytest.approx([Q, Q])
    assert result.comparison.predicted_poles.real == pytest.approx(poles.real, 1e-3)
    assert PIL.Image.open("scores/evaluation.png").width > 1000

    for model, given, cause in (
        ("models/notch", family("far", [1550, 1590]), r"centre_nm is outside.*\$1\$.s2p has 1590"),
        (CIRCLE_MODEL, data, "imported samples"),
        (CIRCLE_MODEL, None, "give a data set"),
        ("nothing", data, "silicon-on-oxide-freeform"),
        ("models/notch", "models/notch/card.json", "not a readable data set"),
    ):
        with pytest.raises(qd.InputError, match=cause):
            qd.evaluate(model, given)


def test_training_resumes_only_its_own_checkpoint(monkeypatch):
    data = family("notch", np.linspace(1530, 1570, 10), powers=True)
    monkeypatch.setattr(training, "STEPS_PER_CHECKPOINT", 5)
    options = [each for key, value in TINY.items() for each in (f"--{key}", value)]
    with monkeypatch.context() as patch:
        interrupting(patch, after=12)
        assert command("train", data, *options).exit_code == 130
    assert "Going on" not in command("train", data, *options, "--seed", 1).stderr
    assert "another model" in command("train", data, *options).stderr
    assert "Going on" in command("train", data, *options, "--force").stderr
    assert qd.train(data, "unbroken", **TINY).model.card.errors.of_powers
    weights = {Path(f, "weights.safetensors").read_bytes() for f in ("unbroken", "models/notch")}
    assert len(weights) == 1
    assert not list(Path("models/notch").glob("checkpoint*"))
    assert qd.evaluate("unbroken", data).trained_on == 9

    for changes, cause in (
        ({"width": 7}, "width: must be a multiple of 2"),
        ({"symmetry": "c5"}, "symmetry: must be"),
        ({"encoder": "fourier"}, "encoder: these data"),
        ({"test": data}, "flatter"),
        ({"data": Dataset.load(data)[:9]}, "too few"),
    ):
        with pytest.raises(qd.InputError, match=cause):
            qd.train(**{"data": data} | TINY | changes)


def test_a_recipe_gives_data_in_parts_that_a_trained_model_predicts(monkeypatch):
    monkeypatch.setattr(datasets, "DESIGNS_PER_PART", 2)
    recipe, options = recipe_file(band=(1200, 1500), symmetry="c4v"), {"samples": 4, "orders": 45}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        interrupting(patch, after=2)
        qd.dataset(recipe, **options)
    assert len(list(Path().glob("*.parts/*.safetensors"))) == 1
    resumed, tables = qd.dataset(recipe, **options), tomllib.loads(Path(recipe).read_text())
    assert not list(Path().glob("*.parts"))
    assert torch.equal(resumed.data.scattering, qd.dataset(tables, "b", **options).data.scattering)
    with pytest.raises(qd.InputError, match="--force"):
        qd.dataset(recipe, seed=1, **options)
    other = qd.dataset(recipe, "c", seed=1, **options).data
    assert len({*other.parameters[:, 0].tolist(), *resumed.data.parameters[:, 0].tolist()}) == 8
    score = qd.evaluate(CIRCLE_MODEL, resumed.path).as_dict()
    assert score["poles"] == "listed"
    assert score["median_frequency"] < 0.01
