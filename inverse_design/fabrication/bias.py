"""The mask that an etch with a known bias turns into the design."""

import torch

from inverse_design.geometry.layout import Layout, enclosed, nearest_on_grid, outline_normals, rings


def biased(layout: Layout, bias_nm: float) -> Layout:
    """With the material grown by `bias_nm` at every edge, on the 1 nm grid."""
    grown = layout.tiled(layout.material).buffer(bias_nm, join_style="mitre")
    centre = torch.tensor(layout.cell.size, dtype=torch.float64) / 2
    contours = []
    for ring in rings(grown):
        points = torch.tensor(ring[:-1]) - centre
        rounded = nearest_on_grid(points, outline_normals(points), centre % 1) + centre
        contours.append(torch.cat([rounded, rounded[:1]]).numpy(force=True))
    return Layout.clipped(layout.cell, enclosed(contours))
