"""The time convention: as the user states it, and as a spectrum's resonances show it.

With exp(−iωt) the poles of a passive device lie below the real axis. A moved reference plane can
turn the phase either way, but it moves no pole. A fit also makes up poles to imitate a delay.
So a line counts if it is much sharper than any delay, or if it stays put when a delay is added.
"""

import re

import numpy as np

from inverse_design.models.importing.spectrum import Spectrum
from inverse_design.runtime.errors import InputError
from surrogate.rational import aaa

PHYSICS, ENGINEERING = "exp(-iwt)", "exp(+jwt)"
_LEAST_POINTS, _MOST_POINTS, _TERMS = 20, 400, 20
_HEIGHTS = 0.15, 3.0  # of a line: noise gives lower ones, and a fitted delay far higher ones
_SHARP, _WIDEST = 0.1, 0.5  # half widths, as shares of the band
_TURN = 2.0  # the phase across the band of a trial delay, in radians
_STILL = 0.05  # the share of its width by which that may move a true pole


def convention(text: str) -> str:
    """The sign decides, whether it stands before i or j."""
    plain = re.sub(r"[\s*^(){}\\·]", "", text.lower().replace("−", "-"))
    plain = {"physics": "-i", "engineering": "+j"}.get(plain, plain)
    if not (found := re.fullmatch(r"(?:exp|e)?([+-]?)[ij](?:(?:w|ω|omega)t)?", plain)):
        raise InputError(f"time: must be {ENGINEERING} or {PHYSICS}, or +jwt or -iwt, not {text!r}")
    return PHYSICS if found[1] == "-" else ENGINEERING


def direction(spectrum: Spectrum) -> int:
    """1 if its lines all decay with exp(−iωt), −1 if they all grow, and 0 if it doesn't show."""
    if not spectrum.has_phases or len(spectrum.values) < _LEAST_POINTS:
        return 0
    kept = slice(None, None, len(spectrum.values) // _MOST_POINTS + 1)
    axis, entries = 1 / spectrum.wavelength_nm[kept], np.nan_to_num(spectrum.values[kept])
    axis, entries = (axis - axis[0]) / np.ptp(axis), entries.reshape(len(axis), -1)
    line = entries[:, entries.var(0).argmax()]
    if line.std() < _HEIGHTS[0] / 10:
        return 0
    noise = np.median(np.abs(np.diff(line, 6))) / 25  # a sixth difference magnifies it so
    tolerance = max(8 * noise, 1e-4)
    poles, heights = _lines(axis, line, tolerance)
    widths = np.abs(poles.imag)
    delay = np.median(np.abs(np.angle(line[1:] * line[:-1].conj())) / np.diff(axis))
    is_sharp = (widths < _SHARP) & (widths * delay < 0.5)
    sure = poles[is_sharp & (heights > _HEIGHTS[0]) & (heights < _HEIGHTS[1])]
    if len(poles) and not len(sure):
        sure = poles
        for turn in (-_TURN, _TURN):
            moved = _lines(axis, line * np.exp(1j * turn * axis), tolerance)[0]
            sure = sure[(np.abs(sure[:, None] - moved) < _STILL * abs(sure.imag)[:, None]).any(1)]
    return int((sure.imag < 0).any()) - int((sure.imag > 0).any())


def _lines(axis: np.ndarray, line: np.ndarray, tolerance: float) -> tuple[np.ndarray, np.ndarray]:
    """The poles of a rational fit that lie in the band and are resolved, and their heights."""
    fit = aaa(axis, line, tolerance, min(_TERMS, len(axis) // 3), clean_up=True)
    if fit is None or np.abs(fit(axis) - line).max() > _HEIGHTS[0]:
        return np.zeros(0, complex), np.zeros(0)
    with np.errstate(all="ignore"):  # a pole may lie on the axis
        poles = fit.poles()
        widths = np.abs(poles.imag)
        heights = np.abs(fit.residues()) / widths
    kept = (poles.real > 0) & (poles.real < 1) & (widths < _WIDEST) & (heights > _HEIGHTS[0] / 3)
    kept &= (np.abs(axis - poles.real[:, None]) < 2 * widths[:, None]).sum(1) >= 3
    return poles[kept], heights[kept]
