"""The solver's gradients against central differences."""

import math

import pytest
import torch

from inverse_design.geometry.lattice import NO_SYMMETRY, TWO_MIRRORS
from inverse_design.geometry.pattern import PixelMap
from inverse_design.geometry.shapes import Ellipse
from inverse_design.solver.solve import solve
from tests.stacks import Stack, layered
from tests.support import perforated, tensor


def assert_slopes_match(function, at, direction, step):
    def along(distance):
        return function(at + distance * direction)

    exact = torch.autograd.functional.jacobian(along, tensor(0.0))
    numeric = (along(step) - along(-step)) / (2 * step)
    assert numeric.abs().max() > 0
    assert exact == pytest.approx(numeric, rel=5e-3, abs=1e-3 * float(numeric.abs().max()))


@pytest.mark.parametrize("grey", [0.0, 0.5, 1.0])
def test_uniform_maps(grey):
    def spectrum(density):
        structure = layered(PixelMap(density), tensor(0.25), Stack(3.48, 1.444))
        s = solve(structure, (2.2, 2.5), 45).scattering(tensor([2.2, 2.35, 2.5]))
        return torch.view_as_real(s[:, :, 0]).flatten()

    direction = torch.rand(8, 8, generator=torch.Generator().manual_seed(0)).double()
    assert_slopes_match(spectrum, torch.full((8, 8), grey).double(), direction, 1e-5)


def test_a_random_grey_map():
    def figures(density):
        structure = layered(PixelMap(density), tensor(0.25), Stack(3.48, 1.444))
        solution = solve(structure, (3.3, 3.9), 45, min_q=5)
        poles, s = solution.poles, solution.scattering(tensor([3.5]))
        return torch.cat([poles.omega.real, poles.q.log(), poles.x_share, s.abs().flatten()])

    density, direction = torch.rand(2, 4, 4, generator=torch.Generator().manual_seed(1)).double()
    assert_slopes_match(figures, density, direction - 0.5, 1e-3)


@pytest.mark.parametrize("symmetry", [NO_SYMMETRY, TWO_MIRRORS])
@pytest.mark.parametrize("varied", ["radius_x", "period", "thickness"])
def test_slab_a_whose_pairs_a_stretch_splits(symmetry, varied):
    def figures(nm):
        radius_x, period, thickness = nm
        outline = Ellipse().outline(torch.stack([radius_x, tensor(150.0)])[None] / period, 64)[0]
        structure = layered(perforated(outline), thickness / period, Stack(3.48, 1), symmetry)
        solution = solve(structure, (2.3, 3.2), 69, min_q=10)
        poles = solution.poles
        poles = poles[(poles.omega.real + 10 * poles.x_share.round()).argsort()]
        s = solution.scattering(2 * math.pi * period / tensor([1250, 1400, 1550]))
        log_wavelength = (period / poles.omega.real).log()
        return torch.cat([10 * log_wavelength, poles.q.log(), s.abs().square().flatten()])

    direction = tensor([name == varied for name in ("radius_x", "period", "thickness")])
    assert_slopes_match(figures, tensor([150, 600, 220]), direction, 0.2)
