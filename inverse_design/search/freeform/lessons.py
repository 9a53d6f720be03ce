"""The solver's answers during a run, kept to correct the surrogate where the search is going."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from inverse_design.fullwave.response import frequencies
from inverse_design.models.data import draw_frequencies
from inverse_design.models.maps import network_map, random_pattern
from inverse_design.models.prediction import conditions
from inverse_design.recipe.limits import focus
from inverse_design.search.freeform.polish import Solved
from surrogate.dataset import Dataset, Description
from surrogate.model import Model
from surrogate.training import corrected

Lesson = list[Any]  # the parameters, the map, the frequencies and S, as nested lists
_STEPS, _OTHERS = 60, 64


def lesson(solved: Solved, model: Model, random: np.random.Generator) -> Lesson:
    recipe, draft, domain = solved.workshop.recipe, solved.draft, model.card.domain
    band = frequencies(focus(recipe), draft.period)
    omega = draw_frequencies(band, 1, int(random.integers(2**32)))[0]
    named = conditions(recipe.device, *torch.tensor([draft.period, draft.thickness]).double())
    arrays = (
        torch.stack([named[name] for name in domain.parameters]),
        network_map(draft.level.pattern).double(),
        torch.view_as_real(omega),
        torch.view_as_real(solved.solution.scattering(omega)),
    )
    return [array.round(decimals=7).tolist() for array in arrays]


def taught(model: Model, lessons: Sequence[Lesson]) -> Model:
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
    others = replace(
        data[torch.arange(_OTHERS) % len(data)],
        maps=torch.stack([network_map(random_pattern(seed)[0]) for seed in range(_OTHERS)]),
        omega=draw_frequencies(domain.omega, _OTHERS, 0),
    )
    return corrected(model, data, others, _STEPS)
