"""The errors that a caller is meant to catch."""


class InputError(ValueError):
    """Bad input. The message names the file, the key and the cause; commands exit with 2."""


class SolverError(ArithmeticError):
    """A solve broke down: a matrix was singular, or the answer was not finite."""
