"""Networks that learn scattering through its quasinormal modes. Needs nothing of inverse_design."""

import lazy_loader

# The names are those of __init__.pyi. Each loads on first use, as torch takes seconds to import.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
