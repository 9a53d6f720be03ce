"""How much memory a solve takes."""

from inverse_design.fullwave.medium import Band
from inverse_design.fullwave.permittivity import fixed_contrast
from inverse_design.fullwave.solve import depth_degree
from inverse_design.fullwave.structure import Structure

MAX_BYTES = 2e9


def fits_in_memory(structure: Structure, band: Band, orders: int) -> bool:
    symmetry = structure.symmetry
    side = 2 * orders / 2 ** (symmetry.mirror_x + symmetry.mirror_y)
    is_complex = isinstance(fixed_contrast(structure.stack.over(band)), complex)
    matrices = (depth_degree(structure, band, orders) + 15) * (1 + is_complex)
    return 8 * side**2 * matrices <= MAX_BYTES
