"""Spectra as instruments, solvers, spreadsheets and people save them."""

import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pytest

from inverse_design.runtime.errors import InputError
from inverse_design.runtime.files import blamed_on
from inverse_design.tables import archives
from inverse_design.tables.files import read_numbers
from inverse_design.tables.flaws import sound_span
from inverse_design.tables.spectra import Wanted, read_spectrum

SAMPLES = Path(__file__).parents[3] / "shared/samples/spectra"
needs_samples = pytest.mark.skipif(not SAMPLES.exists(), reason="the outside samples are absent")

ROWS = "1500,0.1\n1550,0.5\n1600,0.8\n"
CLEAN = "nm,T\n" + ROWS
PERCENT = "1500\t10\n1550\t50\n1600\t80\n"
ABSORBANCE = "1600\t0.09691\n1550\t0.30103\n1500\t1\n"
PAIRS = """\
2A,,2A1,,
Wavelength (nm),Abs,Wavelength (nm),%T,
900,1,1600,80,
800,2,1550,50
,,1500,10,

2A,
Collection Time: 1/2/2020 3:04:05 PM
Start (nm)        900.0
<Current Wavelength> , 800.0
"""


def read(source, column=None, axis_column=None, unit=None, scale=None, is_phase=False):
    if isinstance(source, str):
        Path("s.csv").write_text(source, "utf-8")
        source = Path("s.csv")
    reading = read_spectrum(source, Wanted("T", "x", is_phase, column, axis_column, unit, scale))
    with blamed_on(source):
        sound_span(reading.flaws, 0, np.inf)
    return reading


def assert_clean(reading):
    assert reading.wavelength_nm == pytest.approx([1500, 1550, 1600], rel=1e-5)
    assert reading.values == pytest.approx([0.1, 0.5, 0.8], rel=1e-4)


FORMS = {
    "own": "wavelength_nm,Tx,Rx,Ty,Ry\n1500,0.1,0.9,0,1\n1550,0.5,0.5,0,1\n1600,0.8,0.2,0,1",
    "declared": "DATE\t10/01/25\nXUNITS\tNANOMETERS\nYUNITS\tABSORBANCE\nNPOINTS\t3\nXYDATA\n"
    + ABSORBANCE,
    "bare settings": "UV\n-1\n860.8 319.2\n0\n#GR\nnm\n%T\n1.0\n3\n#DATA\n" + PERCENT,
    "bare settings, spaces": "UV\n-1\n860.8 319.2\n0\nnm\n%T\n3\n#DATA\n" + PERCENT.expandtabs(),
    "quoted": '"a - RawData"\n"Wavelength nm."\t"Abs."\n' + ABSORBANCE.replace(".", ","),
    "comsol": "% Model: a.mph\n% Length unit: nm\n% lambda0 (um)   Total transmittance (1)\n"
    "1.5      0.1\n1.55     0.5\n1.6      0.8",
    "comsol csv": '% Model,a.mph\n% Date,"Jan 2 2020, 10:00"\n% freq (Hz),abs(ewfd.S21)^2 (1)\n'
    "1.9986164E14,0.1\n1.9341449E14,0.5\n1.8737029E14,0.8",
    "cst": '#Parameters = {a=1; b=2}\n#"Frequency / GHz"\t"S2,1 [Magnitude in dB]"\n#------\n'
    "187370.29\t-0.9691\n193414.49\t-3.0103\n199861.64\t-10",
    "cst, aligned": "  Frequency / THz      S2,1/abs,dB\n--------\n"
    "  187.37029    -0.9691\n  193.41449    -3.0103\n  199.86164    -10",
    "lumerical": "lambda(m), Y\n1.5e-06, 0.1\n1.55e-06, 0.5\n1.6e-06, 0.8",
    "energy": "Energy [eV];T\n0,826561;0,1\n0,799898;0,5\n0,774901;0,8",
    "wavenumber": "Wavenumber (cm⁻¹),%T\n6666.667,10\n6451.613,50\n6250,80",
    "loss": "nm,Insertion loss (dB)\n1500,10\n1550,3.0103\n1600,0.9691",
    "unit row": "Wavelength\tTransmission\nµm\t%\n1.5\t10\n1.55\t50\n1.6\t80",
    "half a unit row": "Wavelength,T\n(um),\n1.5,0.1\n1.55,0.5\n1.6,0.8",
    "percent signs": "nm,T\n1500,10%\n1550,50 %\n1600,80%",
    "percent in a title": "Film, 5 % doped\n" + CLEAN,
    "angle in a name": "nm,T at 0 deg\n" + ROWS,
    "numbers in a title": "Range,1500,1600\nPoints,3\n" + CLEAN,
    "count": "3\n" + ROWS,
    "footer": CLEAN + "Mean,0.47\n3 rows exported\n2020-01-02",
    "footer of numbers": "nm,T,R\n1500,0.1,0\n1550,0.5,0\n1600,0.8,0\nMean,0.47,0",
    "comment and header again": "nm,T\n1500,0.1\n# lamp 2 on\n1550,0.5\nnm,T\n1600,0.8",
    "counter": ",wavelength,Transmission\n0,1500,0.1\n1,1550,0.5\n2,1600,0.8",
    "other length": "radius (nm),lambda (nm),T\n90,1500,0.1\n90,1550,0.5\n90,1600,0.8",
    "remark": "nm,T\n1500,0.1,,max,0.8\n1550,0.5\n1600,0.8",
    "thousands, comma": 'nm,T\n"1,500",0.1\n"1,550.0",0.5\n"1,600",0.8',
    "thousands, comma alone": "nm\tT\n1,500\t0.1\n1,550\t0.5\n1,600\t0.8",
    "thousands, point": "nm;T\n1.500;0,1\n1.550,0;0,5\n1.600;0,8",
    "thousands, point alone": "nm;T\n1.500;0,1\n1.550;0,5\n1.600;0,8",
    "thousands, space": "nm;T\n1 500;0,1\n1\u202f550,0;0,5\n1\xa0600;0,8",
    "three decimals": "um;T\n1,500;0,100\n1,550;0,500\n1,600;0,800",
    "spaces and decimal commas": "1500,0 0,1\n1550,0 0,5\n1600,0 0,8",
    "digitised": "1600, 0.8\n1550, 0.4\n1500, 0.1\n1550, 0.6",
    "full width": "Wavelength（nm）,T（％）\n" + PERCENT.replace("\t", ","),
    "percent first": "nm\t%Transmittance\n" + PERCENT,
    "twice": CLEAN + ROWS,
}


@pytest.mark.parametrize("form", FORMS)
def test_forms_that_need_no_key(form):
    assert_clean(read(FORMS[form]))


def test_a_sample_is_picked_with_its_own_axis():
    assert_clean(read(PAIRS, "2a1"))
    assert_clean(read(PAIRS, 4))
    assert read(PAIRS, "2A")[:2] == ([800, 900], pytest.approx([0.01, 0.1]))
    assert_clean(read("2A,,\nWavelength (nm),T,\n" + ROWS, "2A"))
    assert_clean(read("nm,R\n700,1\n800,1\n\nnm,T\n" + ROWS, "T"))


def test_the_reading_is_told():
    assert read(PAIRS, "2A1").how == (
        's.csv was read as 3 rows from 1500 to 1600 nm: column 4 ("2A1 %T") as percent, '
        'against column 3 ("2A1 Wavelength (nm)") in nm.'
    )
    assert "taken as nm; values at 1 repeated wavelength were" in read(FORMS["digitised"]).how


@pytest.mark.parametrize(
    "row", ["1550,O.5", "155O,0.5", "1550", "1550,", ",0.5", "1550,nan", "#REF!,0.5", "1550;0.5"]
)
@pytest.mark.parametrize("at", range(4))
def test_a_damaged_row_is_an_error_wherever_it_is(row, at):
    lines = CLEAN.splitlines()
    lines.insert(at + 1, row)
    with pytest.raises(InputError, match=f"s.csv: line {at + 2} "):
        read("\n".join(lines))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (PAIRS, "set column to one of 2A, 2A1, or"),
        (CLEAN + "lamp failed\n1650,0.9", "line 5"),
        (CLEAN + "\nlamp,failed\n\n1650,0.9", "line 6"),
        (CLEAN + "Data\n1650,0.9", "line 5"),
        (CLEAN + "1,650,0.9", "line 5"),
        (CLEAN.replace("1500", "lost"), "line 2"),
        ("nm,Tx,Rx\n1500,0.1,0.9\n1550,0.5\n1600,0.8,0.2", "line 3"),
        ("nm,Tx,Rx\n1500,0.1,0.9\n1550,0.5,0.5\n1600,0.2", "line 4"),
        ("nm;T\n1,500;0\n1,600;1", "1,500 may mean 1.5 or 1500"),
        ("nm,T\n1,500.5,0.1\n1,600.5,0.2", "between thousands"),
        ("nm,T\n1500,10%\n1600,0.5", "line 3.*%"),
        ("Frequency,T\n190,0.1\n200,0.5", "set unit"),
        ("Scan in THz of a film\n190 0.1\n200 0.5", "set unit"),
        ("Wavelength (mil),T\n" + ROWS, "set unit"),
        ("Absorbance of a film\n" + ROWS, "set scale"),
        ("nm\nA\n#DATA\n" + ROWS, "set scale"),
        ("nm,|S21|\n" + ROWS, "square an amplitude"),
        ("nm,abs(S21)\n" + ROWS, "square an amplitude"),
        ("nm,Phase (deg)\n" + ROWS, "not a power"),
        (CLEAN + "1500,0.9\n1550,0.6\n1600,0.1", "several curves"),
        ("nm,Tx,Rx\n1500,nan,1\n1600,nan,0", "Tx holds no numbers"),
        ("nm,T,R\n1500,0,1\n1550,nan,1\n1600,nan,0", "line 3"),
        ("nm,Ty,Ry\n1500,0,1\n1600,1,0", "set column"),
    ],
)
def test_what_is_unclear_is_refused(content, cause):
    with pytest.raises(InputError, match=cause):
        read(content)


def test_a_phase_is_unwrapped_along_the_wavelength():
    both = "nm,S21 (dB),S21 (deg)\n1600,-1,-100\n1500,-1,100\n1550,-1,170"
    assert read(both, is_phase=True).values == [100, 170, 260]
    assert read(both).values == pytest.approx([0.79433] * 3, rel=1e-4)
    radians = read("nm,phase\n1500,3\n1600,-3", scale="radians", is_phase=True)
    assert radians.values == pytest.approx([171.887, 188.113], abs=1e-3)


@pytest.mark.parametrize(
    ("name", "keys", "cause"),
    [
        ("phase", {"is_phase": True}, 'set scale to "degrees" or "radians"'),
        ("phase", {"is_phase": True, "scale": "percent"}, "no scale for a phase"),
        ("T (%)", {"is_phase": True}, "not a phase"),
        ("T", {"scale": "degrees"}, "no scale for a power"),
    ],
)
def test_phases_and_powers_keep_their_own_scales(name, keys, cause):
    with pytest.raises(InputError, match=cause):
        read(f"nm,{name}\n{ROWS}", **keys)


def workbook(number_format="General", **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
        for cell in sheet["B"]:
            cell.number_format = number_format
    book.save("s.xlsx")
    return Path("s.xlsx")


def test_spreadsheets():
    rows = [[1500, 0.1], [1550, "0,5"], [1600, 0.8]]
    assert_clean(read(workbook(notes=[["By", "me"]], scan=[["A title"], [], ["nm", "T"], *rows])))
    shown = [["nm", "T (%)"], [1500, 0.1], [1550, 0.5], [1600, 0.8]]
    assert_clean(read(workbook("0.0%", scan=shown)))
    two = workbook(before=[[700, 1], [800, 1]], after=rows)
    assert_clean(read(two, "after"))
    with pytest.raises(InputError, match="one of before, after"):
        read(two)
    with pytest.raises(InputError, match="sheet 'scan': line 2"):
        read(workbook(scan=[rows[0], [1550], rows[2]]))
    with pytest.raises(InputError, match="line 2"):
        read(workbook(scan=[rows[0], [1550, "#DIV/0!"], rows[2]]))


def test_a_damaged_or_huge_spreadsheet_is_refused():
    path = workbook(scan=[[1500, 0], [1600, 1]])
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("filler", bytes(archives.MAX_UNPACKED_BYTES))
    with pytest.raises(InputError, match="unpacked"):
        read(path)
    path.write_text(CLEAN)
    with pytest.raises(InputError, match="damaged"):
        read(path)


@pytest.mark.parametrize(("spelling", "separator"), [("%d", ","), ("%d,000", ";")])
def test_a_large_map_is_read_whole_or_not_at_all(spelling, separator):
    pixels = np.random.default_rng(0).integers(0, 2, (800, 700))
    path = Path("map.csv")
    np.savetxt(path, pixels, spelling, separator, header="A title")
    assert np.array_equal(read_numbers(path).rows, pixels)
    path.write_text(path.read_text()[:-13])
    with pytest.raises(InputError, match="line 801"):
        read_numbers(path)


@needs_samples
@pytest.mark.parametrize(
    ("name", "column", "rows", "points"),
    [
        ("cary50_filters.csv", "550LP", 301, {0: (449.960, 7.15e-5), -1: (749.937, 0.808492)}),
        ("cary50_filters.csv", "600LP", 121, {-1: (800.054, 0.935718)}),
        ("jasco_v570_abs.txt", None, 1801, {0: (700, 0.0262156), -1: (2500, 0.778897)}),
        ("perkinelmer_lambda_KTF.asc", None, 1001, {0: (200, 0.00040434), -1: (1200, 0.899406)}),
        ("shimadzu_uvprobe_comma.txt", None, 601, {0: (300, 0.476431), -1: (900, 1)}),
    ],
)
def test_real_spectra(name, column, rows, points):
    wavelengths, values, *_ = read(SAMPLES / name, column)
    assert len(values) == rows
    for at, point in points.items():
        assert (wavelengths[at], values[at]) == pytest.approx(point, rel=2e-6, abs=1e-8)


@needs_samples
def test_a_real_file_of_many_samples_lists_them():
    with pytest.raises(InputError, match=r"600LP, 600LP1, 600LP2, 550LP, .* 530SP_HI"):
        read(SAMPLES / "cary50_filters.csv")


@pytest.mark.parametrize("first", ["about 1450.5", "~1450", "ca. 1450 nm", "lost"])
@pytest.mark.parametrize("separator", ",;\t ")
def test_a_damaged_first_row_is_no_title(first, separator):
    with pytest.raises(InputError, match="line 1 is not a row"):
        read(f"{first},0.9\n{ROWS}".replace(",", separator))


def test_a_damaged_row_is_an_error_under_a_title_and_at_the_end():
    for content, line in ((f"Film\nabout 1450,0.9\n{ROWS}", 2), (ROWS + "about 1650,0.9", 4)):
        with pytest.raises(InputError, match=f"line {line} is not a row"):
            read(content)


@pytest.mark.parametrize(
    "title", ["Points,3", "Start,1500", "Range 1500,1600", "Film\nSlit,0.5", "# about 1450,0.9"]
)
def test_a_setting_above_a_table_without_a_header_is_no_row(title):
    assert_clean(read(f"{title}\n{ROWS}Peak at 1600,0.8"))


def test_a_title_or_a_header_that_ends_in_a_number_is_no_row():
    assert_clean(read("Scan 1500 to 1600 step 1\n" + ROWS.replace(",", " ")))
    assert_clean(read("nm,0.5,1.5\n" + ROWS.replace("\n", ",1\n"), 2, scale="fraction"))
