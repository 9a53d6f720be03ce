"""How often the stated uncertainty covers the error, as a much finer solve shows it."""

import functools
import itertools
import math
import pickle
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import numpy as np
import scipy.optimize
import torch

from benchmarks.designs import Case, random_case
from benchmarks.markdown import Row, print_table
from inverse_design.fullwave import operator, subspace
from inverse_design.fullwave import solve as solver
from inverse_design.fullwave.response import frequencies
from inverse_design.parallel import Executor
from inverse_design.recipe.targets import MIN_Q
from inverse_design.verify.rungs import Rung
from inverse_design.verify.spectra import fine_grid
from inverse_design.verify.verification import Verification, solved_band, structure_of, verify
from surrogate.storage import write_whole

CASES = 110
_FINER = 2661, 4551, 4551  # plane waves, by the number of mirrors: three times the usual top rung
_MASKS = 10  # ranges into which the band is cut
MEASURES = "wavelength", "Q", "x share", "contrast", "rms of the spectrum", "bounds of a mask"


@dataclass(frozen=True)
class Finer:
    orders: int
    figures: np.ndarray  # (poles, 5), as a rung's
    signatures: np.ndarray
    dark_nm: np.ndarray
    spectrum: np.ndarray  # rows of wavelength, Tx, Rx, Ty, Ry


@torch.no_grad()
def finer(case: Case, orders: int | None = None) -> Finer:
    """Also with more depth polynomials, and a small model that is driven in more orders, held to
    smaller residuals and searched for broader poles in other tiles."""
    recipe, layout, symmetry = case.recipe, case.layout, case.layout.symmetry
    orders = orders or _FINER[symmetry.mirror_x + symmetry.mirror_y]
    band, wide = recipe.band.wavelength_nm, solved_band(recipe, layout)
    omega = frequencies((wide[0], 1.01 * wide[1]), layout.period)
    degree, currents = solver.depth_degree, subspace._face_currents
    with (
        mock.patch.object(solver, "depth_degree", lambda *given: degree(*given) + 2),
        mock.patch.object(operator, "_CAREFUL_UP_TO", math.inf),  # any retry is in double precision
        mock.patch.multiple(
            subspace,
            _face_currents=lambda operator, omega: currents(operator, 1.3 * omega),
            _DRIVEN_RESIDUAL=subspace._DRIVEN_RESIDUAL / 2,
            _POLE_RESIDUAL=subspace._POLE_RESIDUAL / 3,
        ),
    ):
        structure = structure_of(layout, case.thickness, recipe.device)
        solution = solver.solve(structure, omega, orders, 0.8 * MIN_Q)
    rung = Rung.of(orders, solution, layout.period, band, wide)
    grid = fine_grid(rung.response, band)
    return Finer(
        orders,
        rung.figures.numpy(),
        solution.poles.signature.numpy(),
        (2 * math.pi * layout.period / solution.dark).numpy(),
        torch.column_stack([grid, rung.response.powers(grid)[0]]).numpy(),
    )


@dataclass(frozen=True)
class Comparison:
    """Each share is an error over its stated uncertainty, and is covered up to 1."""

    groups: tuple[str, ...]
    q: list[float]  # of each line that both solves have
    shares: dict[str, list[float]]
    missed: int
    invented: int


def compared(case: Case, stated: Verification, exact: Finer) -> Comparison:
    # The finer solve has an error too. If that falls as 1/N, the true one is larger by this.
    beyond = exact.orders / (exact.orders - stated.orders)
    pairs, shares = _pairs(stated, exact), defaultdict(list)
    for own, other in pairs.items():
        line, (log_nm, log_q, x_share, _, contrast) = stated.resonances[own], exact.figures[other]
        errors = [
            (math.exp(log_nm) - line.wavelength_nm, line.wavelength_uncertainty_nm),
            (math.exp(log_q) / line.q - 1, line.q_uncertainty),
            (x_share - line.x_share, line.x_share_uncertainty),
            (contrast - line.contrast, line.contrast_uncertainty),
        ]
        for name, (error, uncertainty) in zip(MEASURES, errors, strict=False):
            shares[name].append(beyond * abs(error) / max(uncertainty, 1e-9))
    shares[MEASURES[4]] = [beyond * _rms_error(stated, exact) / stated.spectrum_uncertainty]
    shares[MEASURES[5]] = [beyond * each for each in _mask_shares(stated, exact)]
    return Comparison(
        case.groups,
        [stated.resonances[own].q for own in pairs],
        dict(shares),
        len(_missed(case, stated, exact, set(pairs.values()))),
        len(stated.resonances) - len(pairs),
    )


def _pairs(stated: Verification, exact: Finer) -> dict[int, int]:
    """Lines are the same if their fields overlap by half, within 1% in wavelength."""
    signatures = stated.solution.poles.signature[stated.poles].numpy()
    overlap = np.abs(signatures.conj() @ exact.signatures.T) ** 2
    own = np.log([(line.wavelength_nm, line.q) for line in stated.resonances]).reshape(-1, 1, 2)
    shift, ratio = np.abs(own - exact.figures[:, :2]).transpose(2, 0, 1)
    alike = (overlap > 0.5) & (shift < 0.01)
    cost = np.where(alike, 1 - overlap + 20 * shift + 0.05 * ratio, 100)
    pairs = zip(*scipy.optimize.linear_sum_assignment(cost), strict=True)
    return {int(row): int(column) for row, column in pairs if alike[row, column]}


def _missed(case: Case, stated: Verification, exact: Finer, paired: set[int]) -> list[int]:
    low, high = case.recipe.band.wavelength_nm
    return [
        pole
        for pole, (at, q) in enumerate(np.exp(exact.figures[:, :2]))
        if pole not in paired and low <= at <= high and q >= MIN_Q
    ]


def _rms_error(stated: Verification, exact: Finer) -> float:
    grid = np.union1d(stated.wavelength_nm, exact.spectrum[:, 0])
    own, other = (
        np.array([np.interp(grid, rows[:, 0], column) for column in rows.T[1:]])
        for rows in (stated.spectrum, exact.spectrum)
    )
    return float(np.sqrt(np.trapezoid((own - other) ** 2, grid).max() / np.ptp(grid)))


def _mask_shares(stated: Verification, exact: Finer) -> Iterator[float]:
    """For the highest and the lowest Tx and Ty in each range: the part of the stated margin that
    the finer solve takes. Above 1, a mask on that bound would be falsely met."""
    (curve,), wavelengths = stated.curves, exact.spectrum[:, 0]
    ends = np.linspace(wavelengths[0], wavelengths[-1], _MASKS + 1)
    for span in itertools.pairwise(ends):
        own, other = (np.unique(each.clip(*span)) for each in (curve.wavelength_nm, wavelengths))
        for light in (0, 1):
            values, doubt = (
                np.interp(own, curve.wavelength_nm, each[:, light])
                for each in (curve.values, curve.uncertainty)
            )
            true = np.interp(other, wavelengths, exact.spectrum[:, 1 + 2 * light])
            for sign in (1, -1):
                extreme = (sign * values).max()
                margin = max((sign * values + doubt).max() - extreme, 1e-9)
                yield max((sign * true).max() - extreme, 0) / margin


def _kept(path: Path, make: Callable[[], object]):
    if not path.exists():
        write_whole(path, pickle.dumps(make()))
    return pickle.loads(path.read_bytes())


def solved_case(folder: Path, number: int) -> tuple[Case, Finer]:
    case = _kept(folder / f"case-{number}.pickle", lambda: random_case(number))
    return case, _kept(folder / f"finer-{number}.pickle", lambda: finer(case))


def _comparison(folder: Path, number: int) -> Comparison:
    case, exact = solved_case(folder, number)
    return compared(case, verify(case.recipe, case.layout, case.thickness), exact)


def _rows(found: list[Comparison]) -> Iterator[Row]:
    for group in ["all", *sorted({group for each in found for group in each.groups})]:
        some = [each for each in found if group in ("all", *each.groups)]
        shares = ([s for each in some for s in each.shares.get(name, ())] for name in MEASURES)
        counts = sum(len(each.q) for each in some), *map(_covered, shares)
        faults = sum(each.missed for each in some), sum(each.invented for each in some)
        yield group, len(some), *counts, *faults


def _by_q(found: list[Comparison]) -> Iterator[Row]:
    decades = np.log10([q for each in found for q in each.q]).astype(int)
    shares = [
        np.array([s for each in found for s in each.shares.get(name, ())]) for name in MEASURES[:4]
    ]
    for decade, count in sorted(Counter(decades).items()):
        yield f"1e{decade}", count, *(_covered(each[decades == decade]) for each in shares)


def _covered(shares: list[float]) -> str:
    return f"{np.mean(np.less_equal(shares, 1)):.1%}"


def main(out: Path | None = None) -> None:
    """The designs and their finer solves are kept in `out`, if that is given."""
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(out or scratch, "uncertainty")).mkdir(parents=True, exist_ok=True)
        found = list(Executor().map(functools.partial(_comparison, folder), range(CASES)))
    heads = "Designs", "Count", "Lines", *map(str.capitalize, MEASURES), "Missed", "Invented"
    print_table("The share of errors that the uncertainty covers.", heads, _rows(found))
    heads = "Q from", "Lines", *map(str.capitalize, MEASURES[:4])
    print_table("The same, by each line's Q.", heads, _by_q(found))
    everything = {n: [s for each in found for s in each.shares.get(n, ())] for n in MEASURES}
    print_table(
        "The error over its stated uncertainty.",
        ("Measure", "Count", "Median", "Largest"),
        ((n, len(s), f"{np.median(s):.2f}", f"{max(s):.2f}") for n, s in everything.items()),
    )
