"""From a short recipe to a verified GDS file of a photonic crystal or a free-form metasurface.

`run` designs, `simulate` verifies a given geometry, and `solve` gives its response in memory, with
gradients. `objective` opens a recipe's targets to an optimiser of one's own. Bad input raises
`InputError`.
"""

import lazy_loader

# The names are those of __init__.pyi. Each loads on first use, as torch takes seconds to import.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
