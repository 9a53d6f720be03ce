"""How much memory a solve takes. Every path that chooses a number of plane waves asks here."""

from inverse_design.geometry.structure import Structure
from inverse_design.physics.medium import Band
from inverse_design.solver.basis import bright_sectors
from inverse_design.solver.operator import CAREFUL_UP_TO
from inverse_design.solver.permittivity import fixed_contrast
from inverse_design.solver.solve import THREADED, depth_degree, window_edges

MAX_BYTES = 2e9  # of the whole process
_IDLE_BYTES = 4.5e8  # its libraries, and the earlier truncations
_REUSED_BYTES = 2**25  # the allocator keeps smaller blocks that were freed (mallopt(3))
_FIELDS_PER_MODE = 14  # of the small model, for each depth mode, in a pattern without mirrors


def solve_bytes(structure: Structure, band: Band, orders: int, gradients: bool = False) -> float:
    """At the peak, when a factorisation is alive beside the masses and the small model's fields.
    The windows of a band take their turns, so their number counts only for gradients."""
    symmetry, media = structure.symmetry, structure.over(band)
    share = 2.0 ** -(symmetry.mirror_x + symmetry.mirror_y)
    side, modes = 2 * orders * share, depth_degree(structure, band, orders) + 1
    terms, parts = 1 + (not media.is_plain), 1 + isinstance(fixed_contrast(media), complex)
    # One inverse for each depth mode, and the faces' coupling. A second try may be in double.
    factors = (modes + 8) * parts * (8 if side <= CAREFUL_UP_TO else 4)
    masses = 8 * (3 + 2.5 * terms)
    # The fields, and each part of the operator on them, are held twice while the space grows.
    fields = _FIELDS_PER_MODE * modes * share**0.8 * parts**0.5
    space = 8 * fields * modes * 1.5 * side * 2 * (2 + terms)
    sectors = 1 + (share < 1 and not symmetry.diagonal and side <= THREADED[1])
    retained = 10 * min(8 * side**2, _REUSED_BYTES) * (4 * side**2 < _REUSED_BYTES)
    recorded = 0.0
    if gradients:  # every product that made the masses is kept, for each sector and window
        windows = (len(window_edges(structure, band)) - 1) * len(bright_sectors(symmetry))
        recorded = 8 * side**2 * windows * (3 if media.is_plain else 20) * parts
    return sectors * ((factors + masses) * side**2 + space) + retained + recorded


def fits_in_memory(structure: Structure, band: Band, orders: int, gradients: bool = False) -> bool:
    return _IDLE_BYTES + solve_bytes(structure, band, orders, gradients) <= MAX_BYTES
