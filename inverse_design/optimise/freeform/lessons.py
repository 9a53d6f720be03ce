"""The solver's answers during a run, kept to correct the surrogate where the search is going."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from inverse_design.analysis.problem import focus
from inverse_design.geometry.lattice import Lattice
from inverse_design.models.data import draw_frequencies, network_map, random_pattern
from inverse_design.models.prediction import Predictor
from inverse_design.optimise.freeform.polish import Solved
from inverse_design.physics.response import frequencies
from surrogate.dataset import Dataset, Description
from surrogate.model import Model
from surrogate.training import corrected

Lesson = list[Any]  # the parameters, the map, the frequencies and S, as nested lists
_STEPS, _OTHERS = 60, 64


def lesson(solved: Solved, model: Model, random: np.random.Generator) -> Lesson:
    """Empty for an imported model, which describes more than our solver's stack."""
    if model.card.domain.is_imported:
        return []
    recipe, draft = solved.workshop.recipe, solved.draft
    band = frequencies(focus(recipe), draft.period)
    omega = draw_frequencies(band, 1, int(random.integers(2**32)))[0]
    arrays = (
        Predictor(model, recipe).parameters(torch.tensor(draft.sizes[None]))[0],
        network_map(draft.level.pattern(), draft.cell.centred).double(),
        torch.view_as_real(omega),
        torch.view_as_real(solved.solutions[0].scattering(omega)),
    )
    return [array.round(decimals=7).tolist() for array in arrays]


def taught(model: Model, lessons: Sequence[Lesson], lattice: Lattice) -> Model:
    """A copy for this run alone. A cached or shipped model never changes."""
    parameters, maps, omega, scattering = (
        torch.tensor(part, dtype=torch.float64) for part in zip(*lessons, strict=True)
    )
    domain, channels = model.card.domain, model.card.architecture.channels
    low, high = torch.tensor(list(domain.parameters.values()), dtype=torch.float64).T
    no_poles = torch.zeros(len(maps), 0, 4, dtype=torch.complex128)
    data = Dataset(
        Description(domain=domain, channels=channels, source="solved during a run", min_q=None),
        parameters.clamp(low, high),
        maps.float(),
        torch.view_as_complex(omega),
        torch.view_as_complex(scattering),
        no_poles[..., 0],
        no_poles,
    )
    patterns = (random_pattern(seed, lattice)[0] for seed in range(_OTHERS))
    others = replace(
        data[torch.arange(_OTHERS) % len(data)],
        maps=torch.stack([network_map(each, lattice.centred) for each in patterns]),
        omega=draw_frequencies(domain.omega, _OTHERS, 0),
    )
    return corrected(model, data, others, _STEPS)
