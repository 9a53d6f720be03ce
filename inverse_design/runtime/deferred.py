"""NumPy and torch, imported on first use: they are slow to load, and `check` does without them.

`importlib.util.LazyLoader` would put a half-loaded torch into the `sys.modules` of users' programs,
where other libraries look to see whether it is in use.
"""

import importlib
from typing import TYPE_CHECKING, Any

__all__ = ["np", "torch"]


class _Deferred:
    def __init__(self, module: str) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        return getattr(importlib.import_module(self._module), name)


if TYPE_CHECKING:
    import numpy as np
    import torch
else:
    np, torch = _Deferred("numpy"), _Deferred("torch")
