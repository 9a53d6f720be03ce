"""Built-in materials, and users' files of indices."""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from inverse_design.physics.materials.material import BUILT_IN, built_in, read_material
from inverse_design.runtime.errors import InputError
from inverse_design.runtime.files import blamed_on

ROOT = Path(__file__).parents[2]
SAMPLES = ROOT.parent / "shared/samples/materials"
needs_samples = pytest.mark.skipif(not SAMPLES.exists(), reason="the outside samples are absent")

ROWS = "1500,2,0.1\n1600,3,0.3\n"
MICRONS = "1.5,2,0.1\n1.6,3,0.3\n"


def read(content, name="m.csv", unit=None):
    Path(name).write_text(content, "utf-8")
    with blamed_on(name):
        return read_material(Path(name), unit).around(0, np.inf)


def formula(number, coefficients, key="wavelength_range", ends="0.5 2"):
    return f"  - type: formula {number}\n    {key}: {ends}\n    coefficients: {coefficients}\n"


def table(kind, *rows):
    return f"  - type: tabulated {kind}\n    data: |\n" + "".join(f"      {row}\n" for row in rows)


def read_yaml(*entries):
    return read("DATA:\n" + "".join(entries), "m.yml")


@pytest.mark.parametrize(
    ("name", "wavelength", "index", "tolerance"),
    [
        ("Si", 1550, 3.476, 5e-4),
        ("Si", 632.8, 3.88 + 0.019j, 0.01),
        ("a-Si", 1550, 3.6, 0.15),
        ("SiO2", 587.56, 1.45846, 1e-5),
        ("Si3N4", 1550, 1.9963, 1e-4),
        ("TiO2", 532, 2.43, 0.03),
        ("GaAs", 1550, 3.374, 5e-3),
        ("sapphire", 589.3, 1.768, 2e-4),
        ("PMMA", 589.3, 1.491, 2e-3),
        ("water", 589.3, 1.333, 1e-3),
        ("air", 1550, 1, 0),
        ("Au", 632.8, 0.18 + 3.43j, 0.01),
        ("Ag", 632.8, 0.056 + 4.28j, 0.01),
        ("Al", 632.8, 1.37 + 7.62j, 0.15),
    ],
)
def test_built_in_materials_have_their_handbook_indices(name, wavelength, index, tolerance):
    assert built_in(name)[1].index(wavelength) == pytest.approx(index, abs=tolerance)


def test_silicon_is_smooth_across_its_seam_and_clear_beyond():
    index = built_in("Si")[1].index
    assert abs(np.diff(index(np.arange(1300, 1600, 10)).real, 2)).max() < 1.1e-3
    assert not index(np.linspace(1500, 2500)).imag.any()


def test_water_absorbs_about_30_per_centimetre_at_1450():
    assert 4 * np.pi * built_in("water")[1].index(1450).imag / 1450e-7 == pytest.approx(30, abs=3)


def test_names_in_any_spelling():
    typed = ["SILICON", "aSi", "oxide", "SiN", "al2o3", "H₂O", " Gold", "fused_silica"]
    usual = ["Si", "a-Si", "SiO2", "Si3N4", "sapphire", "water", "Au", "SiO2"]
    assert [built_in(name)[0] for name in typed] == usual
    assert built_in("Si.csv") is None


@pytest.mark.parametrize("name", BUILT_IN)
def test_the_manual_gives_each_range_and_source(name):
    _, material = built_in(name)
    start, end = np.ceil(material.range_nm[0]), np.floor(material.range_nm[1])
    row = f"| {start:.0f} to {end:.0f} | {material.source} |"
    assert row in (ROOT / "docs/files.md").read_text("utf-8")


def test_a_dispersion_is_a_value_and_is_never_extrapolated():
    one, same, other = read(ROWS), read(ROWS), read(ROWS.replace("0.3", "0.4"))
    assert one.index(np.array([[1500, 1550]])).tolist() == [[2 + 0.1j, 2.5 + 0.2j]]
    assert pickle.dumps(one) == pickle.dumps(same)
    assert len({one, same, pickle.loads(pickle.dumps(one)), other}) == 2
    for outside in (1499.99, 1600.01, np.nan):
        with pytest.raises(ValueError, match="from 1500 to 1600 nm"):
            one.index(np.array([1550, outside]))


@pytest.mark.parametrize(
    ("number", "coefficients", "wavelength", "n", "tolerance"),
    [  # The coefficients are from refractiveindex.info, and the indices from handbooks.
        (1, "0 .6961663 .0684043 .4079426 .1162414 .8974794 9.896161", 656.27, 1.45637, 1e-5),
        (2, "0 1.0396121 .0060007 .2317923 .0200179 1.0104695 103.56065", 587.56, 1.5168, 1e-5),
        (3, "2.1778 6.1209e-3 2 -1.5004e-3 4 2.3678e-2 -2 -4.2137e-3 -4", 1064, 1.483, 1e-3),
        (4, "5.913 0.2441 0 0.0803 1 0 0 0 1", 589.3, 2.613, 1e-3),  # rutile
        (5, "1.31984 5190.553e-6 -2 -2.56169e-4 -4 9.39388e-6 -6", 589.3, 1.333, 2e-4),  # water
        (6, "0 0.05792105 238.0185 0.00167917 57.362", 550, 1.00027784, 2e-8),  # air
        (7, "3.41983 0.159906 -0.123109 1.26878E-6 -1.95104E-9", 5000, 3.426, 2e-4),  # silicon
        (8, "0.452505 0.09939 0.070537 -0.000150", 589.3, 2.255, 4e-3),  # silver bromide
        (9, "2.51527 0.0240 0.0300 0.020 1.52 0.8771", 589.3, 1.602, 5e-3),  # urea
    ],
)
def test_formulas_give_published_indices(number, coefficients, wavelength, n, tolerance):
    ends = f"{wavelength / 1100} {wavelength / 900}"
    material = read_yaml(formula(number, coefficients, ends=ends))
    assert material.index(wavelength) == pytest.approx(n, abs=tolerance)


@pytest.mark.parametrize(
    ("number", "coefficients", "n"),
    [  # Terms that are too weak in real materials to show, worked out at 2 µm.
        (4, "1 3 1 -1 2 1 2 0.5 -1 0.5 3", 3),  # n² = 1 + 2 + 2 + 4
        (7, "1 0 15.776784 0.25 0.0625 0.015625", 5),  # 3.972² = 15.776784
        (8, "0.1 0.15 1 0.05", 2),  # (n² − 1) / (n² + 2) = 0.1 + 0.2 + 0.2
        (9, "1 3 1 10 1 4", 2),  # n² = 1 + 1 + 2
    ],
)
def test_every_term_counts(number, coefficients, n):
    assert read_yaml(formula(number, coefficients, ends="1.9 2.1")).index(2000) == pytest.approx(n)


def test_the_range_is_where_both_n_and_k_are_known():
    material = read_yaml(formula(5, "1.5", "range"), table("k", "3 0.2", "1 0"))
    assert material.range_nm == (1000, 2000)
    assert material.index(np.array([1500])) == pytest.approx([1.5 + 0.05j])
    assert "n by formula 5 and 2 rows of k, from 1000 to 2000 nm" in material.source


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        (table("k", "1 0", "2 0"), "only k"),
        (table("nk", "1 2 0", "2 2 -0.1"), "k is -0.1 at 2000 nm"),
        (table("n", "1 2", "2 0"), "n is 0 at 2000"),
        (table("n", "1 2", "2 nan"), "n is nan"),
        (table("nk", "1 2 0", "2 2"), "3 numbers"),
        (table("n", "1 2", "2 2,5"), "decimal points"),
        (table("n", "1 2", "2 2") + formula(5, "1.5"), "n twice"),
        (formula(5, "1.5") + table("k", "3 0", "4 0"), "in common"),
        (formula(1, "0 1 1"), "must be finite"),
        (formula(10, "1"), "none of"),
        (formula(8, "1 2 3 4 5"), "1 to 4 coefficients"),
        (formula(5, "1.5", "span"), "wavelength_range"),
        (formula(5, "1.5") + "    coefficients: 2\n", "key twice"),
        ("  - &a [1, 1]\n  - [*a, *a]", "alias"),
        ("  " + "[" * 5000, "nested"),
        ("  - !!python/object/apply:print [1]", "no list DATA"),
        ("\t- type", "line 2"),
    ],
    ids=range(17),
)
def test_a_bad_yaml_file_is_refused_with_the_cause(entries, cause):
    with pytest.raises(InputError, match=f"m.yml: .*{cause}"):
        read_yaml(entries)


@pytest.mark.parametrize(
    ("content", "unit"),
    [
        (ROWS, None),
        (MICRONS, "um"),
        ("k;n;Wavelength (µm)\n0,3;3;1,6\n0,1;2;1,5", None),
        ("Energy (eV)\tRe(n)\tIm(n)\n0.82656132\t2\t0.1\n0.77490124\t3\t0.3", None),
        ("Wavelength (nm),Refractive index,Extinction coefficient\n" + ROWS, None),
        ("nm,n_real,n_imag\n" + ROWS, None),
        (
            "Opt. Const. vs. nm\nWavelength (nm)\tn, film\tk, film\n1500\t2\t.1\n1600\t3\t.3",
            None,
        ),
        ("A film on Si\nAngstroms\nNK\n15000 2 0.1\n16000 3 0.3", None),
        ("wl,n\n1.4,1\n1.6,3\n\nwl,k\n1.5,0.1\n1.55,0.2\n1.7,0.5", None),
        ("nm,e1,e2\n1500,3.99,0.4\n1600,8.91,1.8", None),
        ("nm,Im(eps),Re(eps)\n1500,0.4,3.99\n1600,1.8,8.91", None),
        ("nm,eps',eps''\n1500,3.99,0.4\n1600,8.91,1.8", None),
        ("A film\nnm\nE1E2\n1500 3.99 0.4\n1600 8.91 1.8", None),
        ("nm,e1,e2,n,k\n1500,3.99,0.4,2,0.1\n1600,8.91,1.8,3,0.3", None),
    ],
    ids=range(14),
)
def test_tables_as_people_save_them(content, unit):
    material = read(content, unit=unit)
    assert material.range_nm == pytest.approx((1500, 1600))
    assert material.index(np.array([1525, 1575])) == pytest.approx([2.25 + 0.15j, 2.75 + 0.25j])


def test_the_source_says_what_was_read():
    assert read("1600 3\n1500 2").source == (
        "m.csv was read as 2 rows from 1500 to 1600 nm: "
        "n from column 2, against column 1 taken as nm, with k = 0."
    )


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (MICRONS, "set unit"),
        ("wavelength,n,k\n" + MICRONS, "set unit"),
        ("nm,k\n1500,0\n1600,0", "as n or"),
        ("nm,Psi,Delta\n" + ROWS, "as n or"),
        ("Index,nm,loss\n1,1500,0\n2,1600,0", "as n or"),
        ("wavelength angle Psi Delta\n1500 20 90\n1600 20 90", "does not name the columns"),
        ("nm,n,alpha\n" + ROWS, "no k"),
        ("nm,n,k\n1500,2,\n1600,3,", "k holds no numbers"),
        ("nm,n (o),n (e)\n" + ROWS, "set columns"),
        ("nm,n,index\n" + ROWS, "isotropic"),
        ("nm,n,k\n" + ROWS.replace("0.3", "-0.3"), "k is -0.3"),
        ("nm,e1,e2\n" + ROWS.replace("0.3", "-0.3"), "at 1600 nm.*loss is"),
        ("Permittivity of a film\n" + ROWS, "permittivity"),
        ("1500,2,0,1\n1600,2,0,1", "4 columns"),
        (ROWS + "1500,2.5,0.1", "two different values"),
        ("nm;n\n1500,5;3.476\n1600,5;3.471", "decimal marks"),
    ],
)
def test_an_unclear_table_is_refused_with_the_cause(content, cause):
    with pytest.raises(InputError, match=f"m.csv: .*{cause}"):
        read(content)


def test_a_table_loads_no_slow_library():
    Path("m.csv").write_text(ROWS)
    script = (
        f"import sys, pathlib; sys.path.insert(0, {str(ROOT)!r})\n"
        "from inverse_design.physics.materials.material import read_material\n"
        "read_material(pathlib.Path('m.csv'), None)\n"
        "assert not {'torch', 'yaml', 'openpyxl'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@needs_samples
@pytest.mark.parametrize(
    ("name", "wavelength", "n", "k"),
    [
        ("SiO2_Malitson", 1550, 1.444024, 0),
        ("Si3N4_Luke", 1550, 1.996280, 0),
        ("Si_Li-293K", 1550, 3.4757, 0),
        ("Si_Green-2008", 800, 3.675, 0.0054113),
        ("N-BK7", 587.6, 1.516798, 9.75e-9),
    ],
)
def test_real_materials(name, wavelength, n, k):
    index = read_material(SAMPLES / f"{name}.yml", None).index(wavelength)
    assert index.real == pytest.approx(n, abs=1e-6)
    assert index.imag == pytest.approx(k, rel=1e-3)
