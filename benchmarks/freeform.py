"""Free-form targets with a known solution.

Each case hides a random rule-clean design without mirrors, in silicon on oxide. Even cases ask for
one or two of its resonances, and odd ones for both its transmission spectra, to 0.03 rms. Those
have at least one line, and none sharper than Q = 1000: the solver can't place a narrower one well
enough to verify even the hidden design against its own spectrum.
"""

import itertools

import numpy as np
import torch

import inverse_design as qd
from benchmarks.targets import line_targets
from inverse_design.analysis.verification import structure_of, verify
from inverse_design.fabrication.repair import DesignRules
from inverse_design.geometry.lattice import NO_SYMMETRY, Cell
from inverse_design.geometry.pixels import random_levels
from inverse_design.physics.response import frequencies
from inverse_design.recipe.reading import revised
from inverse_design.solver.solve import solve
from tests.support import DATA

_SHARPEST_Q = 1000
STACK = DATA / "acceptance/soi_q300.toml"
_FIRST_SEED = 2**31  # far above those of the training data


def hidden_targets(case: int) -> dict:
    recipe = qd.load_recipe(STACK)
    rules, cell = DesignRules(recipe.fabrication, recipe.device), Cell(*recipe.device.periods)
    draws = itertools.count()
    while True:
        generator = torch.Generator().manual_seed(_FIRST_SEED + 1000 * case + next(draws))
        solid = random_levels(1, rules.pixels, NO_SYMMETRY, generator)[0].numpy() > 0
        _, layout = rules.repair(rules.level(solid, cell, NO_SYMMETRY), cell)
        thickness = recipe.device.thicknesses[0]
        if case % 2 == 0:
            found = verify(recipe.problem, layout, thickness).resonances
            if targets := line_targets(found, 1 + case // 2 % 2, np.random.default_rng(case)):
                return {"resonance": targets}
            continue
        structure = structure_of(layout, thickness, recipe.device)
        q = solve(structure, frequencies(recipe.band.wavelength_nm, cell.x), 221, 2).poles.q
        if len(q) and q.max() < _SHARPEST_Q:
            found = verify(recipe.problem, layout, thickness)
            wavelengths, tx, _, ty, _ = found.spectrum.clip(0).T
            wanted = {"quantity": "transmission", "wavelength_nm": wavelengths.tolist()}
            spectra = [
                wanted | {"polarization": name, "values": values.clip(0, 1).tolist()}
                for name, values in (("x", tx), ("y", ty))
            ]
            return {"resonance": [], "spectrum": spectra}


def hidden_recipe(case: int) -> qd.Recipe:
    return revised(qd.load_recipe(STACK), target=hidden_targets(case))
