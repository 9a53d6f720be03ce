"""MKL's sparse solver for symmetric matrices, real or complex. Its wrappers take only real ones."""

import ctypes
from importlib.metadata import files

import numpy as np
from scipy import sparse

_FACTORISE, _SOLVE, _RELEASE = 12, 33, -1


class Factors:
    """The LDLᵀ factors of a matrix that is given by its upper triangle. A call solves with them."""

    def __init__(self, upper: sparse.csr_array) -> None:
        library = next(file for file in files("mkl") or () if "mkl_rt" in file.name)
        self._pardiso = ctypes.CDLL(str(library.locate())).pardiso
        self._scale = abs(upper.diagonal()) ** -0.5
        upper.sort_indices()
        self._data = upper.data * np.repeat(self._scale, np.diff(upper.indptr))
        self._data *= self._scale[upper.indices]
        self._pattern = upper.indptr.astype(np.int32), upper.indices.astype(np.int32)
        self._handle, self._options = np.zeros(64, np.int64), np.zeros(64, np.int32)
        # Our own options: METIS, no pivot under 1e-13, Bunch and Kaufman's pivots, indices from 0.
        self._options[[0, 1, 9, 20, 34]] = 1, 2, 13, 1, 1
        self._run(_FACTORISE, np.zeros((len(self._scale), 1)))

    def __call__(self, loads: np.ndarray) -> np.ndarray:
        return self._scale[:, None] * self._run(_SOLVE, self._scale[:, None] * loads)

    def __del__(self) -> None:
        self._run(_RELEASE, np.zeros((len(self._scale), 1)))

    def _run(self, phase: int, loads: np.ndarray) -> np.ndarray:
        loads = np.asfortranarray(loads, self._data.dtype)
        solutions, error = np.zeros_like(loads), np.zeros(1, np.int32)
        kind = 6 if np.iscomplexobj(self._data) else -2
        size, count = loads.shape
        arguments = [self._handle, 1, 1, kind, phase, size, self._data, *self._pattern, 0, count]
        arguments += [self._options, 0, loads, solutions, error]
        arrays = [a if isinstance(a, np.ndarray) else np.array([a], np.int32) for a in arguments]
        self._pardiso(*(ctypes.c_void_p(array.ctypes.data) for array in arrays))
        if error[0]:
            raise ArithmeticError(f"PARDISO stopped with error {error[0]}")
        return solutions
