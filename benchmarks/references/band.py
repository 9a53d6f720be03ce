"""A discretised layer's spectrum and poles, from one factorisation.

The unknowns obey (K − ω² M − i U Y(ω) Uᵀ) u = −2i Y₀ U₀, with ω = 2π period / wavelength. The
columns of U take plane waves from the field on two planes a little way into the half spaces, and Y
holds their exact admittances. The system is projected on a space that grows until nothing changes.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg, sparse

Solve = Callable[[np.ndarray], np.ndarray]
Term = tuple[int, int, sparse.sparray, sparse.sparray]


class Form:
    """A block matrix that sums terms (block row, block column, in the plane, in depth).

    Each term is a Kronecker product, which is far cheaper to apply than its assembled matrix.
    """

    def __init__(self, *terms: Term) -> None:
        self.terms = terms
        sizes = {row: plane.shape[0] * depth.shape[0] for row, _, plane, depth in terms}
        self.starts = np.cumsum([0, *(sizes[row] for row in sorted(sizes))])
        self.dtype = np.result_type(*(matrix.dtype for term in terms for matrix in term[2:]))

    def __matmul__(self, vectors: np.ndarray) -> np.ndarray:
        count = vectors.shape[1]
        result = np.zeros(vectors.shape, np.result_type(self.dtype, vectors))
        sources, targets = (np.split(array, self.starts[1:-1]) for array in (vectors, result))
        for row, column, plane, depth in self.terms:
            half = plane @ sources[column].reshape(plane.shape[1], -1)
            half = half.reshape(plane.shape[0], -1, count)
            targets[row] += (depth.toarray() @ half).reshape(-1, count)
        return result

    def minus(self, factor: float, other: "Form") -> "Form":
        return Form(*self.terms, *((i, j, -factor * a, b) for i, j, a, b in other.terms))

    def part(self, take: Callable[[sparse.sparray], sparse.sparray]) -> "Form":
        """The real or the imaginary part. Only the factors in the plane are ever complex."""
        return Form(*((i, j, take(a).copy(), b) for i, j, a, b in self.terms))

    def upper(self) -> sparse.csr_array:
        """The assembled upper triangle."""
        blocks: list[list] = [[None] * (len(self.starts) - 1) for _ in self.starts[1:]]
        for i, j, plane, depth in self.terms:
            if i <= j:
                part = sparse.kron(sparse.triu(plane) if i == j else plane, depth, format="csr")
                blocks[i][j] = part if blocks[i][j] is None else blocks[i][j] + part
        return sparse.triu(sparse.block_array(blocks), format="csr")


@dataclass(frozen=True)
class System:
    """One polarisation. The first half of U is on the top, and each half starts with order 0."""

    stiffness: Form
    mass: Form
    waves: np.ndarray
    admittance: Callable[[complex], np.ndarray]
    factorise: Callable[[sparse.csr_array], Solve]
    # Real factors cost a quarter as much, and serve as well unless the loss is strong.
    leave_out_loss: bool = False


def normal_wavenumber(index: np.ndarray, g: np.ndarray, omega: complex) -> np.ndarray:
    """k_z, continued from the real frequencies at which only order 0 travels."""
    return np.where(g == 0, index * omega, 1j * np.sqrt(g**2 - (index * omega) ** 2 + 0j))


class Band:
    """A system's response between two frequencies, with its poles in and just beside them."""

    def __init__(self, system: System, low: float, high: float, tolerance: float = 1e-6) -> None:
        self.system, self.low, self.high = system, low, high
        self.ports = [0, system.waves.shape[1] // 2]
        middle = (low + high) / 2
        shifted = system.stiffness.minus(middle**2, system.mass)
        loss = system.mass.part(np.imag) if system.leave_out_loss else None
        if loss:
            shifted = shifted.part(np.real)
        solve = system.factorise(shifted.upper())
        self.basis = np.zeros((len(system.waves), 0), shifted.dtype)
        self.stiffness = self.mass = np.zeros((0, 0))
        self._extend(solve(system.waves))
        samples = middle + (high - low) / 2 * np.cos(np.linspace(0, np.pi, 4))
        before = np.zeros(0)
        self.poles: list[tuple[complex, np.ndarray]] = []
        for step in range(20):
            # What the factors leave out acts on each field, and that is solved for next.
            pairs = [(omega, self._field(omega)) for omega in samples] + self.poles
            omegas, reduced = (np.transpose(each) for each in zip(*pairs, strict=True))
            fields = self.basis @ reduced.real + 1j * (self.basis @ reduced.imag)
            loads = (omegas**2 - middle**2) * (system.mass @ fields)
            if loss:
                loads += 1j * middle**2 * (loss @ fields)
            real = not np.iscomplexobj(self.basis)
            self._extend(solve(np.c_[loads.real, loads.imag] if real else loads))
            if step == 0:
                continue
            self.poles = self._find_poles()
            now = np.r_[
                self.powers(np.linspace(low, high, 9)).ravel() / 10,
                [omega for omega, _ in self.poles],
            ]
            if len(now) == len(before) and abs(now - before).max() < tolerance:
                return
            before = now
        raise ArithmeticError("the projected system did not settle")

    def powers(self, omegas: np.ndarray) -> np.ndarray:
        """T and R, as two rows."""
        rows = []
        for omega in omegas:
            top, bottom = self._field(omega) @ self.waves[:, self.ports]
            above, below = self.system.admittance(omega)[self.ports].real
            rows.append((abs(bottom) ** 2 * below / above, abs(top - 1) ** 2))
        return np.transpose(rows)

    def radiated_share(self, omega: complex, mode: np.ndarray) -> float:
        """The part of a mode's lost power that leaves by the two ports."""
        admittance = self.system.admittance(omega.real)[self.ports].real
        radiated = admittance @ abs(mode @ self.waves[:, self.ports]) ** 2
        absorbed = (mode.conj() @ (omega.real**2 * self.mass - self.stiffness) @ mode).imag
        return radiated / (radiated + abs(absorbed))

    def _extend(self, block: np.ndarray) -> None:
        block = block / linalg.norm(block, axis=0)
        for floor in (1e-6, 1e-3):  # The second pass mends the rounding of the first.
            block = block - self.basis @ (block.conj().T @ self.basis).conj().T
            squares, turn = linalg.eigh(block.conj().T @ block)
            kept = squares > max(1e-14 * squares[-1], floor**4)
            block = block @ (turn[:, kept] / np.sqrt(squares[kept]))
            if not kept.any():
                return
        old = self.basis.shape[1]
        self.basis = np.c_[self.basis, block]

        def bordered(matrix: np.ndarray, form: Form) -> np.ndarray:
            border = self.basis.T @ (form @ block)
            return np.c_[np.r_[matrix, border[:old].T], border]

        self.stiffness = bordered(self.stiffness, self.system.stiffness)
        self.mass = bordered(self.mass, self.system.mass)
        self.waves = self.basis[self._touched].T @ self.system.waves[self._touched]

    @cached_property
    def _touched(self) -> np.ndarray:
        """The few unknowns on the outer planes."""
        return np.flatnonzero(self.system.waves.any(axis=1))

    def _matrix(self, omega: complex) -> np.ndarray:
        outside = (self.waves * self.system.admittance(omega)) @ self.waves.T
        return self.stiffness - omega**2 * self.mass - 1j * outside

    def _slope(self, omega: complex) -> np.ndarray:
        admittance = self.system.admittance
        slope = (admittance(omega + 1e-6) - admittance(omega - 1e-6)) / 2e-6
        return -2 * omega * self.mass - 1j * (self.waves * slope) @ self.waves.T

    def _field(self, omega: float) -> np.ndarray:
        load = -2j * self.system.admittance(omega)[0] * self.waves[:, 0]
        return np.linalg.solve(self._matrix(omega), load)

    def _find_poles(self) -> list[tuple[complex, np.ndarray]]:
        """Newton's method, from the roots of the system linearised at points across the band."""
        found: list[tuple[complex, np.ndarray]] = []
        width = self.high - self.low
        for start in self.low + width * np.array([0.1, 0.5, 0.9, 0.5 - 0.6j]):
            inverses, modes = np.linalg.eig(
                np.linalg.solve(self._matrix(start), self._slope(start))
            )
            near = abs(inverses) * width > 1.2
            for omega, mode in zip(start - 1 / inverses[near], modes.T[near], strict=True):
                for _ in range(12):
                    better = np.linalg.solve(self._matrix(omega), self._slope(omega) @ mode)
                    step = 1 / np.vdot(mode, better)
                    omega, mode = omega - step, better / linalg.norm(better)
                    if abs(step) < 1e-9:
                        break
                inside = 0.99 * self.low < omega.real < 1.01 * self.high
                new = all(abs(omega - other) > 1e-7 for other, _ in found)
                if abs(step) < 1e-9 and inside and new and -omega.imag < omega.real / 9:
                    found.append((omega, mode))
        return sorted(found, key=lambda pole: pole[0].real)
