"""Packages that are imported on first use, as they are slow to load or may not be installed.

`importlib.util.LazyLoader` would put a half-loaded torch into the `sys.modules` of users' programs,
where other libraries look to see whether it is in use.
"""

import importlib
from typing import TYPE_CHECKING, Any

__all__ = ["distributed", "np", "torch"]


class _Deferred:
    def __init__(self, module: str) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        return getattr(importlib.import_module(self._module), name)


if TYPE_CHECKING:
    import distributed
    import numpy as np
    import torch
else:
    distributed, np, torch = map(_Deferred, ("distributed", "numpy", "torch"))
