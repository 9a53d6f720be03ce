"""Touchstone files, versions 1 and 2.

Only scikit-rf's text parser sees them: its `Network(file)` may try to unpickle a file.
"""

import io
import re
import warnings
from dataclasses import replace
from pathlib import Path

from skrf.io.touchstone import Touchstone

from inverse_design.importing.spectrum import Spectrum, require_size
from inverse_design.recipe.files import MAX_TABLE_BYTES, read_lines

_NOISE_COLUMNS, _MAX_LINE = 5, 100_000


def read_touchstone(path: Path) -> Spectrum:
    lines = read_lines(path, MAX_TABLE_BYTES)
    if max(map(len, lines)) > _MAX_LINE:
        raise ValueError(f"a line is past the limit of {_MAX_LINE} characters")
    text = "\n".join(map(_with_one_mark, lines))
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
    is_chosen = parsed.z0 is not None and not parsed.has_hfss_port_impedances
    ohms = tuple(map(complex, parsed.z0[0])) if is_chosen else None
    return replace(spectrum, is_touchstone=True, ohms=ohms, notes=())


def _with_one_mark(line: str) -> str:
    """The parser's search for port names takes the square of a comment's number of "!"."""
    data, mark, comment = line.partition("!")
    return data + mark + comment.replace("!", " | ")


def _in_row_order(text: str) -> str:
    """The parser transposes a two-port's triangle before it mirrors it, and so loses S21."""
    if not re.search(r"(?im)^[ \t]*\[matrix format\]\s*(upper|lower)", text):
        return text
    return text + "\n[Two-Port Data Order] 12_21\n"
