"""The errors and the warning that a caller is meant to catch."""

from collections.abc import Sequence


class InputError(ValueError):
    """Bad input. The message names the file, the key and the cause; commands exit with 2."""


class SolverError(ArithmeticError):
    """A solve broke down: a matrix was singular, or the answer was not finite."""


class ConvergenceWarning(UserWarning):
    """S has not converged at `wavelengths_nm`, where its worst entry is off by up to `errors`."""

    def __init__(
        self, message: str, wavelengths_nm: Sequence[float] = (), errors: Sequence[float] = ()
    ) -> None:
        super().__init__(message)
        self.wavelengths_nm, self.errors = wavelengths_nm, errors
