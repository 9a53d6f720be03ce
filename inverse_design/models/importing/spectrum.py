"""One sample's S-parameters, from a Touchstone file, an NPZ file or a table."""

import io
import re
import warnings
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from skrf.io.touchstone import Touchstone

from inverse_design.runtime.files import read_bytes
from inverse_design.runtime.keys import MAX_POINTS
from inverse_design.tables.archives import unpacked
from inverse_design.tables.columns import Column
from inverse_design.tables.files import MAX_TABLE_BYTES, read_columns, read_lines
from inverse_design.tables.headers import (
    ANGLES,
    Meaning,
    declared,
    in_fractions,
    in_nanometres,
    may_be_axis,
    meaning,
)

MAX_PORTS = 32
MAX_VALUES = 50_000_000  # frequencies x ports², of one sample or of all together
_NOISE = 0.05  # by which a power may fall below zero, or two readings at one frequency differ
MAX_BYTES = 200_000_000  # packed or unpacked
_NOISE_COLUMNS, _MAX_LINE = 5, 100_000
# The fields of the option line, in the parser's order: each with its words, the default first.
_OPTIONS = (("ghz", "hz", "khz", "mhz"), ("s", "y", "z", "g", "h"), ("ma", "db", "ri"))
# HFSS gives its ports' impedances in comments.
_IMPEDANCES = re.compile(r"\s*! port impedance\s*[-+.\d]", re.IGNORECASE)
_Entry = tuple[int, ...]  # the port that light leaves by, and the one that it enters by; from 1
_ENTRIES = {"T": "2 1", "R": "1 1"}
_EXAMPLES = "Re(S21) and Im(S21), |S21| and S21 phase (deg), or T, R, |S21|^2 or S21 (dB)"
_TABLES = (".csv", ".tsv", ".txt", ".dat", ".xlsx", ".xlsm", ".xls", ".ods")


@dataclass(frozen=True)
class SParameters:
    wavelength_nm: np.ndarray  # descending, so that frequencies ascend
    values: np.ndarray  # (wavelengths, ports, ports): S if complex, else |S|²; NaN if not given
    is_touchstone: bool = False
    ohms: tuple[complex, ...] | None = None  # the ports' reference impedances, if stated
    notes: tuple[str, ...] = ()

    @staticmethod
    def of(axis: np.ndarray, name: str, values: np.ndarray, notes: list[str]) -> "SParameters":
        """From an axis in any order, whose name or `notes` give its unit. Raises ValueError."""
        _require_size(len(axis), values.shape[-1])
        if not np.isfinite(axis).all():
            raise ValueError("its axis holds a value that is no finite number")
        axis, values = axis[axis != 0], values[axis != 0]  # DC has no wavelength
        if len(np.unique(axis)) < 2:
            raise ValueError("it has fewer than two frequencies above zero")
        given = ~np.isnan(values).all(0)
        if not given.any():
            raise ValueError("it holds nothing but NaN")
        if (broken := ~np.isfinite(values[:, given]).all(1)).any():
            raise ValueError(f"a value at {name} = {axis[broken][0]:g} is no finite number")
        if not np.iscomplexobj(values) and (least := np.nanmin(values)) < -_NOISE:
            raise ValueError(f"a power is negative ({least:.3g}); are these dB or amplitudes?")
        wavelengths, unit = _wavelengths(axis, name, notes)
        _, first, group = np.unique(-wavelengths, return_index=True, return_inverse=True)
        if (differs := (np.abs(values - values[first][group]) > _NOISE).any((1, 2))).any():
            raise ValueError(f"it has several values at {name} = {axis[differs][0]:g}")
        return SParameters(wavelengths[first], values[first], notes=(f"Axes were {unit}.",))

    @property
    def ports(self) -> int:
        return self.values.shape[-1]

    @property
    def has_phases(self) -> bool:
        return np.iscomplexobj(self.values)

    def as_powers(self) -> "SParameters":
        return replace(self, values=np.abs(self.values) ** 2) if self.has_phases else self


def _require_size(points: int, ports: int) -> None:
    if not 1 <= ports <= MAX_PORTS:
        raise ValueError(f"it has {ports} ports; the limit is 1 to {MAX_PORTS}")
    if points > MAX_POINTS:
        raise ValueError(f"it is past the limit of {MAX_POINTS} frequencies")
    if points * ports**2 > MAX_VALUES:
        raise ValueError(f"frequencies x ports² is past the limit of {MAX_VALUES}")


def _wavelengths(axis: np.ndarray, name: str, notes: list[str]) -> tuple[np.ndarray, str]:
    if axis.min() < 0:
        raise ValueError(f"its axis must be positive, not {axis.min():g}")
    try:
        return in_nanometres(axis, name, notes, None)
    except ValueError as error:
        raise ValueError(
            f"its axis {name!r} needs a name with its unit, such as wavelength_nm or frequency_ghz"
        ) from error


def _read_arrays(path: Path) -> SParameters:
    """An NPZ file has an axis named by its unit, and `s` or `power`. No pickle is ever loaded."""
    files = unpacked(read_bytes(path, MAX_BYTES), MAX_BYTES, "an NPZ file")
    members = {name.lower().removesuffix(".npy"): name for name in files}
    axes = [name for name in members if meaning(name).is_axis] or list(filter(may_be_axis, members))
    kind = next((key for key in ("s", "power") if key in members), None)
    if not (axes and kind):
        raise ValueError(
            "it needs an axis such as wavelength_nm or frequency_ghz, and s or power; "
            f"it has {', '.join(list(members)[:10]) or 'nothing'}"
        )
    name = next((each for each in axes if meaning(each).unit), axes[0])
    axis, values = (_array(members[key], files[members[key]]) for key in (name, kind))
    axis, values = axis.squeeze(), values[:, None, None] if values.ndim == 1 else values
    if axis.ndim != 1 or np.iscomplexobj(axis):
        raise ValueError(f"{name} must be one row of real numbers")
    if values.ndim != 3 or values.shape != (len(axis), values.shape[2], values.shape[2]):
        raise ValueError(f"{kind} must be ({len(axis)}, ports, ports), not {values.shape}")
    if np.iscomplexobj(values) != (kind == "s"):
        raise ValueError("s must be complex, and power real; give |S|² alone as power")
    _require_size(len(axis), values.shape[2])
    values = values.astype(complex if kind == "s" else float)
    return SParameters.of(axis.astype(float), name, values, [])


def _array(name: str, content: bytes) -> np.ndarray:
    try:
        values = np.lib.format.read_array(io.BytesIO(content), allow_pickle=False)
    except Exception as error:  # NumPy fails in many ways
        raise ValueError(f"{name} in it is damaged, or no array of numbers") from error
    if values.dtype.kind not in "iufc":
        raise ValueError(f"{name} in it holds {values.dtype}, not numbers")
    return values


def _read_touchstone(path: Path) -> SParameters:
    """Only scikit-rf's text parser sees the file, as its `Network(file)` may unpickle it."""
    lines = read_lines(path, MAX_TABLE_BYTES)
    if max(map(len, lines)) > _MAX_LINE:
        raise ValueError(f"a line is past the limit of {_MAX_LINE} characters")
    text = "\n".join(_statements(lines))
    stated = re.findall(r"(?im)^[^\S\n]*\[number of ports\]\S*[^\S\n]+\+?(\d[\d_]*)", text)
    for ports in stated + re.findall(r"\d+", path.suffix):
        _require_size(0, int(ports))
    if not re.search(r"(?m)^[ \t]*#", text):
        raise ValueError("it has no option line, such as '# GHz S RI R 50'")
    file = io.StringIO(_in_row_order(text))
    file.name = path.name
    try:
        with warnings.catch_warnings(action="ignore"):
            parsed = Touchstone(file)
    except Exception as error:  # the parser checks little, and fails in many ways
        cause = " ".join(str(error).split())[:100]
        raise ValueError(f"it is damaged or cut short, or no Touchstone file ({cause})") from error
    if parsed.parameter != "s":
        raise ValueError(f"it holds {str(parsed.parameter).upper()}-parameters; save it as S")
    # The parser takes all that follows a falling frequency of a two-port for noise figures.
    if parsed.noise is not None and parsed.noise.shape[1] != _NOISE_COLUMNS:
        raise ValueError("its frequencies do not ascend, as Touchstone's must")
    if parsed.frequency_nb not in (None, len(parsed.f)):
        raise ValueError(f"it has {len(parsed.f)} frequencies, but states {parsed.frequency_nb}")
    spectrum = SParameters.of(parsed.f, "Hz", parsed.s, [])
    # A solver's own port impedances change with the design, and are no choice of reference.
    is_chosen = parsed.z0 is not None and not any(map(_IMPEDANCES.match, lines))
    ohms = tuple(map(complex, parsed.z0[0])) if is_chosen else None
    return replace(spectrum, is_touchstone=True, ohms=ohms, notes=())


def _statements(lines: list[str]) -> Iterator[str]:
    """The lines in the one form that the parser takes, of the many that the format allows.

    Comments are left out, as are an information block and any option line after the first.
    """
    has_options = is_information = False
    for line in lines:
        text = " ".join(line.partition("!")[0].replace("]", "] ").lower().split())
        if text.startswith("[") and "information]" in text:
            is_information = text.startswith("[begin")
        elif text == "[end]":
            return
        elif text.startswith("#") and not (has_options or is_information):
            has_options = True
            yield _option_line(text)
        elif text and not (text.startswith("#") or is_information):
            yield text


def _option_line(text: str) -> str:
    """Its fields may come in any order, and each has a default."""
    resistance = re.search(r"(?<![a-z])r((?: [-+.\d(]\S*)+)", text)
    words = (text.replace(resistance[0], "", 1) if resistance else text)[1:].split()
    fields = [[word for word in words if word in known] for known in _OPTIONS]
    if sum(map(len, fields)) < len(words) or max(map(len, fields)) > 1:
        raise ValueError(f"its option line {text[:60]!r} is not like '# GHz S RI R 50'")
    chosen = [(given or known)[0] for given, known in zip(fields, _OPTIONS, strict=True)]
    return f"# {' '.join(chosen)} r{resistance[1] if resistance else ' 50'}"


def _in_row_order(text: str) -> str:
    """The parser transposes a two-port's triangle before it mirrors it, and so loses S21."""
    if not re.search(r"(?im)^[ \t]*\[matrix format\]\s*(upper|lower)", text):
        return text
    return text + "\n[Two-Port Data Order] 12_21\n"


def _read_table(path: Path, powers: bool) -> SParameters:
    """Its headers name entries of S and their parts. With `powers`, phases are not read."""
    table = read_columns(path).untangled()
    entries: dict[_Entry, dict[str, Column]] = defaultdict(dict)
    unread = []
    for column in table.curves:
        if not (entry := _entry(column.meaning)):
            unread.append(f"Spectra's {column} was not read.")
        elif (twin := entries[entry].setdefault(_part(column.meaning), column)) is not column:
            raise ValueError(f"{twin} and {column} give the same thing")
    if wordy := [name for name in table.others if _entry(meaning(name))]:
        raise ValueError(f"its column {wordy[0]!r} holds no real numbers")
    if not entries:
        raise ValueError(f"no column is named as an entry of S, such as {_EXAMPLES}")
    columns = [column for parts in entries.values() for column in parts.values()]
    axis = table.axis_of(columns[0])
    for column in columns:
        column.require_whole()
        own = table.axis_of(column)
        if own.meaning != axis.meaning or not np.array_equal(own.values, axis.values):
            raise ValueError(f"{columns[0]} and {column} have different axes; keep only one")
    found = {entry: _values(parts, powers, table.notes) for entry, parts in entries.items()}
    if len(kinds := {each.dtype for each in found.values()}) > 1:
        raise ValueError("only some of its entries have phases; --powers keeps |S|² of them all")
    _require_size(len(axis.values), ports := max(map(max, found)))
    values = np.full((len(axis.values), ports, ports), np.nan, kinds.pop())
    for (out, into), each in found.items():
        values[:, out - 1, into - 1] = each
    spectrum = SParameters.of(axis.values, axis.name, values, table.notes)
    return replace(spectrum, notes=(*spectrum.notes, *unread))


def _entry(said: Meaning) -> _Entry:
    """It is empty for a name that is not understood whole, such as "T error"."""
    entry = tuple(map(int, (said.entry or _ENTRIES.get(said.quantity, "")).split()))
    return entry if said.is_value and not said.polarization and 0 not in entry else ()


def _part(said: Meaning) -> str:
    if said.is_phase:
        return "phase" if said.part in ("", "phase") and not said.squared else "unclear"
    if said.part in ("real", "imaginary"):
        return "unclear" if said.squared or said.scale else said.part
    if said.scale == "db":
        return "db"
    if said.part == "loss" or (said.scale == "absorbance" and said.part):
        return "unclear"
    return "power" if said.squared else said.part or ("unclear" if said.entry else "bare")


def _values(parts: dict[str, Column], powers: bool, notes: list[str]) -> np.ndarray:
    """Complex, or else powers."""
    first = next(iter(parts.values()))
    if "real" in parts and "imaginary" in parts:
        values = parts["real"].values + 1j * parts["imaginary"].values
        return np.abs(values) ** 2 if powers else values
    if "real" in parts or "imaginary" in parts:
        raise ValueError(f"{first} needs both a real and an imaginary part")
    # T beside a phase may be an amplitude, and abs(T) without one may be a power.
    sizes = ["db", "power"] + ["bare"] * ("phase" not in parts)
    if "magnitude" in parts and ("phase" in parts or parts["magnitude"].meaning.entry):
        sizes.insert(0, "magnitude")
    if not (part := next((each for each in sizes if each in parts), None)):
        raise ValueError(f"the size of {first} is not named as amplitude or power; use {_EXAMPLES}")
    column = parts[part]
    scale = column.meaning.scale or (
        meaning(declared(notes, False)).scale if part == "bare" else ""
    )
    if scale in ANGLES or (scale == "absorbance" and not column.meaning.scale):
        raise ValueError(f"a line above leaves the scale of {column} in doubt; put it in its name")
    power, _ = in_fractions(column.values, scale or "fraction", column.meaning)
    if power.max() <= 0 > power.min() or (part == "magnitude" and power.min() < 0):
        raise ValueError(f"{column} is negative; if it is in dB, say so in its name")
    power = power**2 if part == "magnitude" else power
    if powers or "phase" not in parts:
        return power
    phase = parts["phase"]
    if phase.meaning.scale not in ANGLES:
        raise ValueError(f"{phase} names no unit; add (deg) or (rad)")
    degrees = ANGLES[phase.meaning.scale].convert(phase.values)
    return power.clip(0) ** 0.5 * np.exp(1j * np.radians(degrees))


def read_spectrum(path: Path, powers: bool) -> SParameters:
    suffix = path.suffix.lower()
    if re.fullmatch(r"\.(s\d+p|ts)", suffix):
        return _read_touchstone(path)
    if suffix == ".npz":
        return _read_arrays(path)
    if suffix in _TABLES:
        return _read_table(path, powers)
    raise ValueError("a spectrum is Touchstone (.s2p and the like, .ts), .npz, .csv or .xlsx")
