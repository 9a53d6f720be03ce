"""A column is read when its name is understood and agrees with the target. Otherwise check asks."""

import json
import random
import shutil
from pathlib import Path

import numpy as np
import pytest

import inverse_design as qd
from tests.support import DATA, command, recipe

NM = np.array([1500, 1520, 1540, 1560, 1580, 1600.0])
T = np.array([0.9, 0.8, 0.2, 0.3, 0.7, 0.85])
THZ, DB, OD = 299792.458 / NM, 10 * np.log10(T), -np.log10(T)
N = np.linspace(3.48, 3.47, 6) + 1j * np.linspace(0.01, 0.02, 6)
EPS = N**2
BAND = (1500, 1600)


def text(header, *columns, separator=","):
    rows = [separator.join(f"{value:.12g}" for value in row) for row in zip(*columns, strict=True)]
    return "\n".join([*filter(None, [header]), *rows]) + "\n"


def saved(content, name="t.csv"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def spectrum(content, band=BAND, **keys):
    keys = {"file": saved(content), "quantity": "transmission", "polarization": "x"} | keys
    return recipe(band, spectra=[keys], material="3.48+0.01i").target.spectrum[0].bounds(NM)[0]


def material(content, name="t.csv", band=BAND, **keys):
    return recipe(band, material={"file": saved(content, name)} | keys).device.material


def sample(content, name="t.csv"):
    saved(f"file,a\n{saved(content, name)},1", "designs.csv")
    return qd.dataset(".", "out", force=True, time="-iwt").data


def checked(name, old="", new=""):
    for path in (DATA / "faults").glob(f"{name}.*"):
        shutil.copy(path, ".")
    path = Path(f"{name}.toml")
    path.write_text(path.read_text().replace(old, new))
    return command("check", path)


@pytest.mark.parametrize(
    ("name", "question", "answer", "expected"),
    [
        ("row_counter", "set axis_column", "axis_column = 2", T),
        ("two_curves", "set column to one of 2, 4", "column = 2", 1 - T),
        ("reflectance_as_transmission", "reflection", "column = 2", 1 - T),
        ("all_negative", "set scale", 'scale = "dB"', 10 ** (-(1 - T) / 50)),
        ("amplitude_abs", "set scale", 'scale = "amplitude"', T),
        ("amplitude_ports", "set scale", 'scale = "amplitude"', T),
        *(
            (name, None, None, T)
            for name in (
                "absolute_reflectance",
                "log_one_over_r",
                "angular_frequency",
                "noisy_edges",
                "polar_numbers",
                "comments_under_header",
                "windows_micro",
            )
        ),
    ],
)
def test_spectra_that_were_misread(name, question, answer, expected):
    done = checked(name)
    if question:
        assert (done.exit_code, question in done.stderr) == (2, True)
        done = checked(name, "quantity =", f"{answer}\nquantity =")
    (target,) = json.loads(done.stdout)["target"]["spectrum"]
    assert target["wavelength_nm"] == pytest.approx(NM, abs=1e-3)
    assert target["values"] == pytest.approx(expected, abs=2e-5)


@pytest.mark.parametrize(
    ("name", "n", "k"),
    [("lunate_epsilon", 3.48, 0.01), ("rounded_k", 3.48, 0), ("pole_outside_band", 3.40497, 0)],
)
def test_materials_that_were_refused(name, n, k):
    found = json.loads(checked(name).stdout)["device"]["material"]
    assert (found["n"], found["k"]) == (pytest.approx(n, abs=1e-4), pytest.approx(k, rel=1e-4))


def test_an_export_without_names_is_a_permittivity_only_by_a_key():
    name = "ellipsometer_export"
    asked = checked(name)
    assert (asked.exit_code, "set columns" in asked.stderr) == (2, True)
    told = checked(
        name, f'"{name}.txt"', f'{{ file = "{name}.txt", columns = ["nm", "e1", "e2"] }}'
    )
    assert json.loads(told.stdout)["device"]["material"]["n"] == pytest.approx(3.98**0.5)


VALUES = {
    "T|Tx|T_x|Y|Transmittance (-)|Transmitted power|Total transmittance (1)|ewfd.Ttotal|T (TE)": T,
    "Absolute transmittance|Abs. Transmission|T @ 300 K|abs(S21)^2|S12^2|T (0-1)|透过率": T,
    "%T|T%|T [%]|% Transmittance|Transmission / %|T_percent|Transmission in per cent": 100 * T,
    "S21 (dB)|dB(S21)|S21_dB|ewfd.S21dB|S(2,1) dB|10*log10(T)|Transmission [dB]": DB,
    "Insertion loss (dB)|Attenuation [dB]|Transmission loss (dB)": -DB,
    "Abs|Abs.|Absorbance (AU)|OD|O.D.|Optical density|log(1/T)|-log10(T)|Transmission (OD)": OD,
}
AXES = {
    "nm|Wavelength|λ / nm|lambda0 (nm)|Vacuum wavelength in nm|Wellenlänge [nm]|x (nm)": NM,
    r"Wavelength [μm]|wl_um|$\lambda$ ($\mu$m)|Microns|Wavelength (micrometres)": NM / 1e3,
    "Wavelength (Å)|Angstroms": NM * 10,
    "Wavelength (pm)": NM * 1e3,
    "f (THz)|freq_thz|ν [THz]|Frequency/THz": THZ,
    "Frequency (MHz)": THZ * 1e6,
    "omega (rad/s)|Angular frequency [rad/s]|w (rad/s)": 2e12 * np.pi * THZ,
    "ω (rad/fs)": 2e-3 * np.pi * THZ,
    "E (eV)|Photon energy (eV)|ħω (eV)": 1239.841984 / NM,
    "Wavenumber (1/cm)|cm-1|Frequency (cm^-1)|Wavenumbers [cm^{-1}]": 1e7 / NM,
}


def each_of(kinds):
    cases = [(name, values) for names, values in kinds.items() for name in names.split("|")]
    return pytest.mark.parametrize(("name", "values"), cases, ids=[name for name, _ in cases])


@each_of(VALUES)
def test_names_of_values_that_are_understood(name, values):
    for header in (f"nm;{name}", f"nm;{name}".upper()):
        assert spectrum(text(header, NM, values, separator=";")) == pytest.approx(T)


@each_of(AXES)
def test_every_reader_understands_the_same_axes(name, values):
    assert spectrum(text(f"{name},T", values, T)) == pytest.approx(T)
    wider = text(f"{name},n", values, N.real)
    assert material(wider, band=(1510, 1590)).index(NM[1:-1]) == pytest.approx(N.real[1:-1])
    data = sample(text(f"{name},T", values, T))
    assert 2 * np.pi * data.description.domain.unit_nm / data.omega.real[
        0
    ].numpy() == pytest.approx(NM[::-1])


@pytest.mark.parametrize(
    "name",
    [
        *("|t|", "|S21|", "mag(S21)", "S21", "S21 linear", "Re(S21)", "real(T)", "sqrt(T)", "1-T"),
        *("Transmission coefficient", "Transmission amplitude", "T (a.u.)", "T error", "std(T)"),
        *("ΔT/T", "T/T0", "-T", "ln(1/T)", "log10(T)", "T (K)", "T x 10", "Txy", "T (dB/cm)", "A"),
        *("Intensity", "Counts", "Power (mW)", "Power", "dBm", "Sample 1", "K-M", "F(R)", "Loss"),
        *("Loss (%)", "Abs (%)", "E-field", "Extinction", "Emissivity", "Mag", "Ratio", "T (‰)"),
        *("TE", "10log10(|S21|)"),
    ],
)
def test_a_name_that_is_not_a_power_beyond_doubt_is_a_question(name):
    content = text(f"nm;{name}", NM, T**0.5, separator=";")
    with pytest.raises(qd.InputError, match=r"set (scale|column)"):
        spectrum(content)
    assert spectrum(content, column=2, scale="amplitude") == pytest.approx(T)


@pytest.mark.parametrize(
    ("header", "keys"),
    [
        *((f"nm,{name}", {}) for name in ("R", "Rx", "Ty", "Reflectance", "Absorptance", "Ax")),
        *((f"nm,{name}", {"quantity": "reflection"}) for name in ("T", "Transmittance")),
        ("nm,T", {"quantity": "absorption"}),
        ("nm,Tx", {"polarization": "left"}),
        ("Reflectance of sample 3", {}),
        ("XUNITS,nm\nYUNITS,Reflectance", {}),
        ("Reflection\nlambda(nm), Y", {}),
        ("# column 1: wavelength\n# column 2: R", {}),
        ("nm,R\nsecond run\nnew lamp\nslit open\ndark taken", {}),
    ],
)
def test_another_quantity_is_read_only_if_column_picks_it(header, keys):
    with pytest.raises(qd.InputError, match="set column = 2"):
        spectrum(text(header, NM, T), **keys)
    assert spectrum(text(header, NM, T), column=2, **keys) == pytest.approx(T)


@pytest.mark.parametrize(
    ("content", "keys", "question"),
    [
        (text("nm,S11 (dB)", NM, DB), {}, "as reflection"),
        (text("nm,Return loss (dB)", NM, -DB), {}, "as reflection"),
        (text("nm,Abs", NM, OD), {"quantity": "absorption"}, "set column"),
        (text("nm,Abs", NM, OD), {"quantity": "absorption", "column": 2}, "set scale"),
        (text("nm,Abs", NM, OD), {"quantity": "reflection"}, "set column"),
        (text("nm,R,Phase (deg)", NM, T, T), {"quantity": "transmission-phase"}, "set column"),
        (text("nm,Angle (deg)", NM, T), {"quantity": "transmission-phase"}, "set scale"),
        (text("nm,T (TE),T (TM)", NM, T, T), {}, "set column"),
        (text("nm,T", NM, DB / 100), {}, "set scale"),
        (text("nm,T", NM, np.append(DB[:5] / 40, 0.001)), {}, "set scale"),
        (text("nm,T (dB)", NM, -DB / 10), {}, "set scale"),
        (text("nm,T", [*range(900, 906), *NM], [*100 * T, *T]), {}, "set scale"),
        (text("YUNITS,Kubelka-Munk", NM, T), {}, "set scale"),
        (text("Field amplitude", NM, T), {}, "set scale"),
        (text("wavelength foo over bar", NM, T, separator=" "), {}, "set scale"),
        (text("omega (THz),T", THZ, T), {}, "2π; set unit"),
        *(
            (text(f"{name},T", NM, T), {}, "set unit")
            for name in (
                *("Raman shift (cm-1)", "Wavelength shift (nm)", "Radius (nm)", "Pixel", "k (1/m)"),
                *("Frequency (10^12 Hz)", "Frequency (c/a)", "Wavelength (eV)", "Detuning (GHz)"),
                *("Wavenumber (1/um)", "Wavelength (0.1 nm)", "Time (s)", "Frequency (nm)"),
            )
        ),
        (text("", range(6), NM, T), {"column": 3}, "set axis_column"),
        (text("", range(301, 307), NM, T), {"column": 3}, "set axis_column"),
        (text("", NM - 7, T, NM, T), {"column": 4}, "set axis_column"),
        (text("No.,l,T", range(1, 7), NM / 1e3, T), {"unit": "um"}, "set axis_column"),
    ],
    ids=lambda value: value.partition("\n")[0] if isinstance(value, str) else "",
)
def test_a_doubt_names_the_key_that_settles_it(content, keys, question):
    with pytest.raises(qd.InputError, match=question):
        spectrum(content, **keys)


@pytest.mark.parametrize("between", ["", "\n", "# TM\n", "nm,T\n", "\nSecond run\nnm,T\n"])
@pytest.mark.parametrize(("shift", "order"), [(0, 1), (1, 1), (-3, -1)])
def test_curves_that_follow_each_other_are_told_apart(between, shift, order):
    first = text("nm,T", (NM + shift)[::order], 1 - T)
    with pytest.raises(qd.InputError, match=r"set column to .*2, 4"):
        spectrum(content := first + between + text("", NM, T))
    assert spectrum(content, column=4) == pytest.approx(T)
    with pytest.raises(qd.InputError, match="same thing"):
        sample(content)
    with pytest.raises(qd.InputError, match="set columns"):
        material(content.replace(",T", ",n"))


@pytest.mark.parametrize(
    "content",
    [
        text("Wave;Dark;Transmittance\n[nm];[counts];[%]", NM, T, 100 * T, separator=";"),
        text("# um R T\n# the wavelength drifts\n# a\n# b", NM / 1e3, 1 - T, T, separator=" "),
        text("Frequency,Wavelength (nm),T", THZ, NM, T),
        text("Wavelength,T\nnm,-", NM, T),
        text("No.,nm,Abs", range(1, 7), NM, OD),
        text("nm,T error,T", NM, T * np.nan, T),
        text("nm,T", NM[:3], T[:3]) + "\n" + text("nm,T", NM[3:], T[3:]),
    ],
    ids=range(7),
)
def test_ordinary_files_need_no_key(content):
    assert spectrum(content) == pytest.approx(T)


@pytest.mark.parametrize(
    ("quantity", "polarization", "scale"),
    [("transmission", "y", 1), ("reflection", "x", 0.5), ("absorption", "y", 0.25)],
)
def test_a_column_is_picked_by_quantity_and_polarization(quantity, polarization, scale):
    content = text("wavelength_nm,Tx,Rx,Ty,Ry,Ax,Ay", NM, 0 * T, T / 2, T, 0 * T, 0 * T, T / 4)
    read = spectrum(content, quantity=quantity, polarization=polarization)
    assert read == pytest.approx(scale * T)


def test_a_sweep_in_one_table_is_several_curves():
    content = text("r (nm),lambda (nm),T", [90] * 6 + [95] * 6, [*NM, *NM], [*1 - T, *T])
    with pytest.raises(qd.InputError, match="set column"):
        spectrum(content)
    assert spectrum(content, column=6) == pytest.approx(T)


@pytest.mark.parametrize(
    "row", ["880,-19", "880,NaN", "880,", "880,#DIV/0!", "880,inf", "880,OVER", "50,0.5", "0,1"]
)
@pytest.mark.parametrize("form", ["nm,T\n{row}\n{row}\n{rows}", "nm,T\n{rows}{row}\n"])
def test_a_fault_in_a_spectrum_matters_only_in_the_band(row, form):
    content = form.format(row=row, rows=text("", NM, T))
    assert spectrum(content) == pytest.approx(T)
    if row != "0,1":
        with pytest.raises(qd.InputError, match=r"t\.csv.*(line|unit)"):
            spectrum(content, band=(1490, 1600))


@pytest.mark.parametrize(
    "rows", ["900,3,-0.5", "900,0,0", "900,nan,0", "900,3,", "900,3,0\n900,2,0", "900,9999,0"]
)
def test_a_fault_in_a_material_matters_only_in_the_band(rows):
    content = f"nm,n,k\n700,3,0\n800,3,0\n{rows}\n" + text("", NM, N.real, N.imag)
    read = material(content)
    assert read.index(NM) == pytest.approx(N)
    assert read.range_nm == BAND
    with pytest.raises(qd.InputError, match=r"device.material: t\.csv: .*(900 nm|9999)"):
        material(content, band=(1490, 1600))
    line = {"wavelength_nm": 1550, "q": 100}
    assert recipe(None, [line], material="t.csv").band.wavelength_nm == BAND


def test_a_formula_is_known_up_to_its_pole():
    content = (DATA / "faults/pole_outside_band.yml").read_text()
    assert 9000 < material(content, "m.yml").range_nm[1] < 9500
    with pytest.raises(qd.InputError, match="must be finite"):
        material(content, "m.yml", band=(9000, 9600))


@pytest.mark.parametrize("form", ["{}+0i", "({}+0j)", "{} - 1e-17i", "{}∠0°", "-{}∠180.00°"])
def test_a_complex_number_without_an_imaginary_part_is_real(form):
    rows = "".join(f"{at},{form.format(value)}\n" for at, value in zip(NM, T, strict=True))
    assert spectrum("nm,T\n" + rows) == pytest.approx(T)
    with pytest.raises(qd.InputError, match="line 4"):
        spectrum("nm,T\n" + rows.replace(form.format(0.2), "0.2+0.1i"))


@each_of(
    {
        "n;k|N;K|n';n''|n_r;n_i|Re(n);Im(n)|n_real;n_imag": N,
        "Index of refraction;κ|n, Oxide;k, Oxide": N,
        "ε1;ε2|ϵ₁;ϵ₂|ε′;ε″|eps_r;eps_i|eps_re;eps_im|Re(ε);Im(ε)|epsilon1;epsilon2|𝜀1;𝜀2": EPS,
        r"Permittivity (real part);Permittivity (imaginary part)|\epsilon_1;\epsilon_2": EPS,
        "Re(n^2);Im(n^2)|eps_r';eps_r''|Dielectric function real;Dielectric function imag": EPS,
        "n;-k": N.conj(),
    }
)
def test_names_of_optical_constants(name, values):
    content = text(f"nm;{name}", NM, values.real, values.imag, separator=";")
    assert material(content).index(NM) == pytest.approx(N)


@pytest.mark.parametrize(
    "header",
    [
        *("nm,<e1>,<e2>", "nm,n,alpha (1/cm)", "nm,n,k (1/cm)", "nm,eps,tan delta", "nm,n_g,k"),
        *("nm,n-1,k", "nm,dn/dT,dk/dT", "nm,n,k x 1000", "nm,n_o,n_e", "nm,Re,Im", "nm,70.0,70.0"),
        *("nm,n,e2", "nm,Y1,Y2", "nm,,", "nm,n error,k error", "Psi and Delta", "Transmittance"),
    ],
)
def test_columns_names_what_a_material_file_does_not(header):
    content = text(header, NM, EPS.real, EPS.imag)
    with pytest.raises(qd.InputError, match=r"set columns|line 1"):
        material(content)
    if "70.0" not in header:
        assert material(content, columns=["nm", "e1", "e2"]).index(NM) == pytest.approx(N)


def test_columns_skips_a_counter_and_turns_a_sign():
    content = text("", range(1, 7), NM / 1e3, N.real, -N.imag)
    assert material(content, columns=["", "um", "n", "-k"]).index(NM) == pytest.approx(N)
    for names, cause in ((["", "um", "n", "k"], "other sign"), (["", "um", "m2"], "unknown name")):
        with pytest.raises(qd.InputError, match=cause):
            material(content, columns=names)
    with pytest.raises(qd.InputError, match="set columns"):
        material(text("", range(1, 7), NM / 1e3, N.real), unit="um")


def resaved(names, columns, rng):
    """A table with a random separator, decimal mark, letter case, title, order and encoding."""
    separator = rng.choice(",;\t|")
    mark = "." if separator == "," else rng.choice(".,")
    quote, case = rng.choice(["", '"']), rng.choice([str, str.upper, str.lower])
    rows = [[f"{value:.9f}".replace(".", mark) for value in row] for row in np.transpose(columns)]
    lines = [separator.join(quote + cell + quote for cell in row) for row in rows]
    title = rng.choice([[], ["Wafer 7, März 2024"], ["Run 12" + 2 * separator, ""], ["# by Zoë"]])
    remarks = rng.choice([[], [""], ["# lamp on, slit 2 nm", "# gain 4", "# dark", "# ok, go"]])
    header = separator.join(quote + case(name) + quote for name in names)
    whole = [*title, header, *remarks, *lines[:: rng.choice([1, -1])], ""]
    encoding = rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"])
    content = rng.choice(["\n", "\r\n", "\r"]).join(whole)
    return content.replace("\N{GREEK CAPITAL LETTER MU}", "µ").encode(encoding)


@pytest.mark.parametrize("seed", range(60))
def test_how_a_file_was_saved_does_not_change_its_reading(seed):
    rng, axis = random.Random(seed), "Wavelength (µm)"
    powers = resaved([axis, "R (%)", "T (%)"], [NM / 1e3, 90 * (1 - T), 100 * T], rng)
    assert spectrum(powers) == pytest.approx(T)
    assert sample(powers).scattering[0, :, 1, 0].real.numpy() == pytest.approx(T[::-1])
    constants = resaved([axis, "eps1", "eps2"], [NM / 1e3, EPS.real, EPS.imag], rng)
    assert material(constants).index(NM) == pytest.approx(N)


POINTS = "1 0.1 0 0.5 90 0.2 0 0.1 0\n2 0.1 0 0.5 90 0.2 0 0.1 0\n"
VERSION_2 = """! A comment
[Version] 2.0! another
#
[Number of Ports]2 ! two
[Two-Port Data Order] 21_12 ! not 12_21
[Number of Frequencies] 2!
[Reference] 50 ! port 1
50
[Begin Information]
[Anything] 3
[End Information]
[Network Data] ! follows
"""


@pytest.mark.parametrize(
    "content",
    [
        *(f"{line}\n{POINTS}" for line in ("#", "# S", "# MA GHz", "#r 50 ma s", "# R 50.0 ! Hz")),
        f"# GHz\n# Hz S RI R 75\n{POINTS}",
        "! Gamma is unknown\n! Port impedance: see notes\n#\n" + POINTS.replace("\n", "! a\n!\n"),
        "# RI MHz\n1e3 .1 0 0 .5 .2 0 .1 0\n2e3 .1 0 0 .5 .2 0 .1 0\n",
        f"{VERSION_2}{POINTS}[End] ! of the file\n",
    ],
    ids=range(9),
)
def test_touchstone_as_its_specification_allows(content):
    data = sample(content, "a.s2p")
    assert np.allclose(data.scattering[0], [[0.1, 0.2], [0.5j, 0.1]])
    nm = 2 * np.pi * data.description.domain.unit_nm / data.omega.real[0].numpy()
    assert nm == pytest.approx([299792458, 299792458 / 2])


@pytest.mark.parametrize("line", ["# GHz MHz", "# THz S", "# S RI R", "# RI DB", "# 50"])
def test_an_unclear_option_line_is_refused(line):
    with pytest.raises(qd.InputError, match="option line"):
        sample(f"{line}\n{POINTS}", "a.s2p")


@pytest.mark.parametrize("form", ["{:f}{:+f}i", "({:f}{:+f}j)", "{:f} + {:f}i", "{:f}+i{:e}"])
@pytest.mark.parametrize("separator", ",;\t ")
@pytest.mark.parametrize(("name", "values"), [("", N), ("n", N), ("n+ik", N), ("eps", EPS)])
def test_a_complex_cell_is_an_index_with_its_loss(name, values, separator, form):
    cells = [form.format(each.real, each.imag) for each in values]
    rows = [f"nm,{name}"] * bool(name) + list(map("{},{}".format, NM, cells))
    content = "\n".join(rows).replace(",", separator).replace(".", ".,"[separator == ";"])
    assert material(content).index(NM) == pytest.approx(N, abs=1e-6)


def test_a_complex_cell_with_the_other_sign_or_beside_a_loss_is_asked_about():
    rows = "".join(map("{},{:f}\n".format, NM, N.conj()))
    with pytest.raises(qd.InputError, match=r'other sign.*"n-ik"'):
        material("nm,n\n" + rows)
    assert material("nm,n-jk\n" + rows).index(NM) == pytest.approx(N)
    assert material(rows, columns=["nm", "n-ik"]).index(NM) == pytest.approx(N)
    with pytest.raises(qd.InputError, match="both give k"):
        material("nm,n,k\n" + rows.replace("\n", ",0.01\n"))
