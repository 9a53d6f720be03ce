"""Touchstone files, versions 1 and 2.

Only scikit-rf's text parser sees them: its `Network(file)` may try to unpickle a file.
"""

import io
import re
import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from skrf.io.touchstone import Touchstone

from inverse_design.models.importing.spectrum import Spectrum, require_size
from inverse_design.tables.files import MAX_TABLE_BYTES, read_lines

_NOISE_COLUMNS, _MAX_LINE = 5, 100_000
# The fields of the option line, in the parser's order: each with its words, the default first.
_OPTIONS = (("ghz", "hz", "khz", "mhz"), ("s", "y", "z", "g", "h"), ("ma", "db", "ri"))
# HFSS gives its ports' impedances in comments.
_IMPEDANCES = re.compile(r"\s*! port impedance\s*[-+.\d]", re.IGNORECASE)


def read_touchstone(path: Path) -> Spectrum:
    lines = read_lines(path, MAX_TABLE_BYTES)
    if max(map(len, lines)) > _MAX_LINE:
        raise ValueError(f"a line is past the limit of {_MAX_LINE} characters")
    text = "\n".join(_statements(lines))
    stated = re.findall(r"(?im)^[^\S\n]*\[number of ports\]\S*[^\S\n]+\+?(\d[\d_]*)", text)
    for ports in stated + re.findall(r"\d+", path.suffix):
        require_size(0, int(ports))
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
    spectrum = Spectrum.of(parsed.f, "Hz", parsed.s, [])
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
