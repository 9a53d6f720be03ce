"""The grammar of column names, which spectra, materials and data sets share.

A name is cut into terms, each of which says one thing: a quantity, a unit, a scale or a part. It is
understood only if every term is known and none contradicts another. Readers ask about the rest.
"""

import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np


class Conversion(NamedTuple):
    name: str  # in a sentence
    spelling: str  # in a header: a pattern in lower case
    convert: Callable[[np.ndarray], np.ndarray]


_C = 299792458.0  # nm GHz
_HC = 1239.841984  # nm eV
_METRE = "met(er|re)s?"
_MAX_NAME = 300  # characters

# Each converts to nanometres. A spelling that begins like another comes before it.
_WAVENUMBERS = {"cm-1": Conversion("cm⁻¹", r"cm[\^*({ ]*-1|1 ?/ ?cm|inverse cm", lambda x: 1e7 / x)}
_LENGTHS = {
    "nm": Conversion("nm", f"nm|nano{_METRE}", lambda x: x),
    "um": Conversion("µm", rf"(u|μ|mu)[ $}}]*m|microns?|micro{_METRE}", lambda x: 1e3 * x),
    "m": Conversion("m", f"m|{_METRE}", lambda x: 1e9 * x),
    "mm": Conversion("mm", f"mm|milli{_METRE}", lambda x: 1e6 * x),
    "pm": Conversion("pm", "pm", lambda x: x / 1e3),
    "angstrom": Conversion("Å", "å|[aå]ngstr(o|ö|oe)ms?", lambda x: x / 10),
}
_ENERGIES = {
    "ev": Conversion("eV", "ev", lambda x: _HC / x),
    "mev": Conversion("meV", "mev", lambda x: 1e3 * _HC / x),
}
_HERTZ = {
    "thz": Conversion("THz", "thz", lambda x: 1e-3 * _C / x),
    "ghz": Conversion("GHz", "ghz", lambda x: _C / x),
    "mhz": Conversion("MHz", "mhz", lambda x: 1e3 * _C / x),
    "khz": Conversion("kHz", "khz", lambda x: 1e6 * _C / x),
    "hz": Conversion("Hz", "hz", lambda x: 1e9 * _C / x),
}
_RADIANS = {
    "rad/s": Conversion("rad/s", "rad ?/ ?s(ec)?", lambda x: 2e9 * np.pi * _C / x),
    "rad/ps": Conversion("rad/ps", "rad ?/ ?ps|trad ?/ ?s", lambda x: 2e-3 * np.pi * _C / x),
    "rad/fs": Conversion("rad/fs", "rad ?/ ?fs", lambda x: 2e-6 * np.pi * _C / x),
}
UNITS = _WAVENUMBERS | _LENGTHS | _ENERGIES | _HERTZ | _RADIANS
# Each converts to a fraction of the power.
POWERS = {
    "fraction": Conversion("fractions", "fraction", lambda y: y),
    "percent": Conversion("percent", "%|per ?cent(age)?|pct", lambda y: y / 100),
    "db": Conversion(
        "dB",
        r"db|decibels?|log ?mag|10[ *]*log ?10(?=\W*[tr]\)?$)|20[ *]*log ?10(?=\W*s\d\d)",
        lambda y: 10 ** (np.minimum(y, 100) / 10),
    ),
    "absorbance": Conversion(
        "absorbance",
        r"absorbance(\W*a\.? ?u)?|abs\W*a\.? ?u|o\.?d|optical density|吸光度"
        r"|log ?(10)? ?\(1 ?/(?= ?[tr]\))|- ?log ?(10)?(?=\W*[tr]\W*$)",
        lambda y: 10 ** -np.maximum(y, -10),
    ),
    # No header says this scale: "amplitude" is as often written over a power.
    "amplitude": Conversion("amplitudes", "(?!)", lambda y: y.clip(-1e9, 1e9) ** 2),
}
# Each converts to degrees.
ANGLES = {
    "degrees": Conversion("degrees", "deg|degrees?|°", lambda y: y),
    "radians": Conversion("radians", "rad|radians?", np.degrees),
}
SCALES = POWERS | ANGLES

# The units that each kind of axis may have. Omega in hertz may or may not hold a factor 2π.
_AXES = {
    "": UNITS,
    "wavelength": _LENGTHS,
    "frequency": _HERTZ | _RADIANS | _WAVENUMBERS | _ENERGIES,
    "angular frequency": _HERTZ | _RADIANS | _ENERGIES,
    "omega": _RADIANS | _ENERGIES,
    "energy": _ENERGIES | _WAVENUMBERS,
    "wavenumber": _WAVENUMBERS,
}
_EPSILON = (
    r"(complex )?(rel(ative|\.)? )?"
    r"((var)?epsilon|eps|ε|permittivity|dielectric( constant| function)?)( ?r)?"
)
_WAVELENGTH = (
    r"wave.?lengths?|(lambda|lam|lda|λ) ?0?|wl|wvl|wavel|wave(?!.?number)"
    r"|wellenl(ä|ae)nge|longueur d'onde|波[长長]"
)
_TRANSMISSION = "transmi(ssion|ttance|ssivity|tted)|transm?|透[过過射]率"
_REFLECTION = "refle(ction|ctance|ctivity|cted|xion)|refl|反射率"
_ENTRY = r"s[ (\[{]*(\d{1,3} ?[,; ] ?\d{1,3}|\d\d)"
_TOTAL = r"(total|order( 0){1,2}| ?00)?"  # of all orders, or of the zeroth
# The first pattern that fits counts. Each says the slots of `Meaning` that follow it.
_TERMS: dict[str, dict[str, str]] = {
    r"(at |@ ?)?\d+([.,]\d+)? ?(°c|deg(rees?)?|°|k|nm|%)": {"condition": "stated"},
    **{each.spelling: {"unit": key} for key, each in UNITS.items()},
    **{each.spelling: {"scale": key} for key, each in SCALES.items()},
    _WAVELENGTH: {"quantity": "wavelength"},
    r"(angular|circular) freq(uency)?(\W*(omega|ω))?": {"quantity": "angular frequency"},
    r"omega|ω|w(?=\W*rad)": {"quantity": "omega"},
    r"freq(uency|uencies|uenz)?|(f|nu|ν)(?=\W*[kmgt]?hz)": {"quantity": "frequency"},
    r"(photon )?energ(y|ie)|(e|hν|hv|ħω)(?=\W*m?ev)": {"quantity": "energy"},
    r"wave.?numbers?": {"quantity": "wavenumber"},
    _ENTRY: {"quantity": "S"},
    **{f"{q.lower()}{p}": {"quantity": q, "polarization": p} for q in "TRA" for p in "xy"},
    **{f"{q.lower()}{p}": {"quantity": q, "polarization": p} for q in "TR" for p in "sp"},
    f"{_TRANSMISSION}|t{_TOTAL}": {"quantity": "T"},
    f"{_REFLECTION}|r{_TOTAL}": {"quantity": "R"},
    "absorpt(ion|ance|ivity)|atotal": {"quantity": "A"},
    "return loss": {"quantity": "R", "part": "loss"},
    "insertion loss": {"quantity": "T", "part": "loss"},
    "loss|attenuation": {"part": "loss"},
    r"n ?[-+] ?[ij]\*?[kκ]|complex (refractive )?index": {"quantity": "n"},
    rf"({_EPSILON}|e)(1|') ?[-+] ?[ij]\*?({_EPSILON}|e)(2|'')": {"quantity": "permittivity"},
    rf"({_EPSILON}|e)[ {{]*(2|''|\"|i)": {"quantity": "permittivity", "part": "imaginary"},
    rf"({_EPSILON}|e)[ {{]*(1|'|r)": {"quantity": "permittivity", "part": "real"},
    rf"{_EPSILON}|n\^2": {"quantity": "permittivity"},
    r"k|κ|kappa|extinction( coeff?(icient)?)?|n ?(''|\"|i)": {"quantity": "k"},
    r"(refractive |refr?\.? )?index( of refraction)?|n ?('|r)|n": {"quantity": "n"},
    # These are never read. They are known so that a title which has them raises a doubt.
    r"a|intensity|counts?|signal|dbm|psi|delta|alpha|kubelka|emissi\w+|log|ln": {"quantity": "?"},
    "re|real": {"part": "real"},
    "im|imag|imaginary": {"part": "imaginary"},
    "phase|arg|phi|φ|∠": {"part": "phase"},
    "ang|angle": {"part": "angle"},
    rf"absolute|abs\.? (?={_TRANSMISSION}|{_REFLECTION})": {},
    r"abs|mag|magnitude|amplitude|modulus|\|": {"part": "magnitude"},
    r"(\^|\*\*) ?2|squared|power": {"squared": "stated"},
    **{f"{p}( ?-?pol(ari[sz](ed|ation))?)?": {"polarization": p} for p in ("x", "y", "te", "tm")},
    **{f"{p} ?-?pol(ari[sz](ed|ation))?": {"polarization": p} for p in "sp"},
    r"of|in|part|lin|linear|total|vacuum|free.space|measured|simulated|calculated|normali[sz]ed"
    r"|target|desired|wanted|mean|average|avg|unpolari[sz]ed"
    r"|specular|film|sample( ?\d+)?|spectrum|port \d|(ewfd|emw|ewbe)\d?|[(\[](1|-|0-1)[)\]]": {},
    r"[\s()\[\]{},.;:\"$\\/]|(?<=\w)-(?=\w)|(?<= )-(?= )": {},
    r"[^\W\d]+|\d+|.": {"unknown": ""},
}
_WORD_END = r"(?!(?<=[^\W\d])[^\W\d]|(?<=\d)\d)"
_TERM = re.compile(
    f"(?:{'|'.join(f'(?P<_{at}>{each})' for at, each in enumerate(_TERMS))}){_WORD_END}"
)
_SLOTS = list(_TERMS.values())
_SPELT = str.maketrans({"_": " ", "−": "-", "–": "-", "′": "'", "’": "'", "”": '"'})
_DECLARATION = re.compile(
    r"(?:(?P<of>[xy]|wavelength|frequency|energy|data)[ _-]?(?:axis)?[ _-]?(?:units?|mode)"
    r"|(?P<axis>[xy])[ _-]?axis|units?)[\s:=,;]+(?P<value>.+)"
)


@dataclass(frozen=True)
class Meaning:
    """What a name says. A slot is empty where it says nothing."""

    quantity: str = ""  # a kind of axis, "T", "R", "A", "S", "n", "k", "permittivity" or "?"
    unit: str = ""  # a key of UNITS
    scale: str = ""  # a key of SCALES
    part: str = ""  # "real", "imaginary", "magnitude", "phase" or "loss"
    squared: str = ""
    polarization: str = ""
    entry: str = ""  # of S: the port that light leaves by, a space, and the one that it enters by
    condition: str = ""  # of the measurement, such as "at 10°"
    unknown: str = ""  # the first term that is unknown, or that contradicts another

    @property
    def is_spectral(self) -> bool:
        return bool(self.quantity) and self.quantity in _AXES

    @property
    def is_axis(self) -> bool:
        """Whether it is understood as an axis. It may still lack its unit."""
        units = _AXES.get(self.quantity, {})
        bare = Meaning(self.quantity, self.unit, polarization=self.polarization and "x")
        return self == bare and (self.unit in units if self.unit else self.is_spectral)

    @property
    def is_value(self) -> bool:
        """Whether it is understood as something that is plotted against an axis."""
        return not (self.unknown or self.unit or self.is_spectral or self.quantity == "?")

    @property
    def is_phase(self) -> bool:
        return self.part == "phase" or self.scale in ANGLES


@lru_cache(maxsize=1 << 14)
def meaning(name: str) -> Meaning:
    slots = {"unknown": "…"} if len(name) > _MAX_NAME else {}
    terms = list(_terms(name))
    for term, said in terms:
        for slot, value in said.items():
            if slots.setdefault(slot, value) != value:
                slots.setdefault("unknown", term)
    if slots.get("part") == "angle":  # alone, it may be the angle of incidence
        slots |= {"part": "phase"} if "quantity" in slots else {"unknown": "angle"}
    if [term for term, said in terms if said] == ["abs"]:  # beside a quantity, it is a modulus
        slots = {"scale": "absorbance"}
    if not slots.keys() - {"condition"} and any(map(str.isalnum, name)):
        slots["unknown"] = name
    return Meaning(**slots)


def _terms(text: str) -> Iterator[tuple[str, dict[str, str]]]:
    plain = unicodedata.normalize("NFKC", text[:_MAX_NAME].replace("²", "^2")).lower()
    for found in _TERM.finditer(" ".join(plain.translate(_SPELT).split())):
        term, said = found[0], _SLOTS[int(str(found.lastgroup)[1:])]
        if said.get("quantity") == "S":
            ports = re.findall(r"\d+", term)
            said = said | {"entry": " ".join(ports if len(ports) > 1 else ports[0])}
        yield term, {"unknown": term} if "unknown" in said else said


def mentions(notes: list[str]) -> Iterator[tuple[str, Meaning]]:
    """Each known word of the lines above a table, with its line. A letter alone is seldom one."""
    for note in notes:
        last = note.lower().split()[-1:] in (["t"], ["r"])
        for term, said in _terms(note):
            if (len(term) > 1 or term in "%|ε" + "tr" * last) and said and "unknown" not in said:
                yield note, Meaning(**said)


def may_be_axis(name: str) -> bool:
    """Whether it has the name or the unit of an axis, even among unknown words."""
    return meaning(name).is_spectral or bool(meaning(name).unit)


def is_declaration(line: str) -> bool:
    return bool(_DECLARATION.fullmatch(line.lower()))


def declared(notes: list[str], of_axis: bool) -> str:
    """What lines such as "XUNITS nm", or "%T" alone, add to the name of the axis or the values."""
    said = []
    for note in map(str.lower, notes):
        found = _DECLARATION.fullmatch(note)
        text, whose = (found["value"], found["of"] or found["axis"]) if found else (note, "")
        own = meaning(text)
        if whose and whose != "data":
            counts = (whose != "y") == of_axis
        elif of_axis:
            counts = own.is_axis
        else:
            counts = text == "a" or (own.is_value and len(text) > 1)
        said += [text] * counts
    return " ".join(dict.fromkeys(said))


def in_nanometres(
    axis: np.ndarray, name: str, notes: list[str], unit: str | None
) -> tuple[np.ndarray, str]:
    """The wavelengths, and in words the unit that they had. A zero, as at DC, gives NaN."""
    if axis.min() < 0 or not axis.any():
        raise ValueError(f"its axis must be positive, not {axis.min():g}; check its columns")
    axis = np.where(axis > 0, axis, np.nan)
    said = meaning(name if meaning(name).unit else f"{name} {declared(notes, True)}".strip())
    key = (unit or "").lower() or (said.unit if said.is_axis else "")
    if not key:
        others = (each.unit or each.quantity for _, each in mentions(notes))
        in_doubt = {*UNITS, *_AXES} - {"", "wavelength", "nm", "mm", "pm"}
        is_bare = said == Meaning("wavelength") or (
            said == Meaning() and in_doubt.isdisjoint(others)
        )
        if is_bare and np.nanmin(axis) >= 100:
            return axis, "taken as nm"
        if said.quantity == "omega":
            raise ValueError(
                f"its axis {name!r} may or may not hold a factor 2π; "
                'set unit, such as "thz" or "rad/ps"'
            )
        doubt = f"the name of its axis, {name[:60]!r}, is not understood"
        doubt = doubt if name and not said.is_axis else "its header names no known unit"
        raise ValueError(f'{doubt}; set unit, such as "nm" or "um"')
    is_angular = said.quantity == "angular frequency" and key in _HERTZ
    with np.errstate(over="ignore", divide="ignore"):
        wavelengths = UNITS[key].convert(axis / (2 * np.pi if is_angular else 1)).round(9)
    if np.isinf(wavelengths).any() or (wavelengths == 0).any():
        raise ValueError(f"its axis is no wavelength if read in {UNITS[key].name}; check unit")
    return wavelengths, f"in {UNITS[key].name}" + ", divided by 2π" * is_angular


def in_fractions(values: np.ndarray, scale: str, said: Meaning) -> tuple[np.ndarray, str]:
    """The powers, and in words the scale that they had. A positive loss counts downwards."""
    is_loss = scale == "db" and said.part == "loss" and bool(np.nanmedian(values) > 0)
    converted = POWERS[scale].convert(-values if is_loss else values)
    return converted, POWERS[scale].name + " of loss" * is_loss
