"""NumPy, imported on first use: it is slow to load, and a plain recipe is checked without it."""

import importlib
from typing import TYPE_CHECKING, Any

__all__ = ["np"]


class _NumPy:
    def __getattr__(self, name: str) -> Any:
        return getattr(importlib.import_module("numpy"), name)


if TYPE_CHECKING:
    import numpy as np
else:
    np = _NumPy()
