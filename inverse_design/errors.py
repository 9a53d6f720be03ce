"""The one error that a user's input causes."""


class InputError(ValueError):
    """Bad input. The message names the file, the key and the cause; commands exit with 2."""
