"""Error against the number of modes in each channel of the holes."""

import math

import numpy as np
import torch
from torch import Tensor

from benchmarks.markdown import print_table
from benchmarks.studies.families import CONVERGED, FAMILIES, ORDERS, spectra_alone
from benchmarks.studies.holes import SHORT
from benchmarks.studies.jobs import SEEDS, Job, Study, draw, spread
from inverse_design.models.data import hole_structure
from inverse_design.solver.solve import solve
from surrogate import Dataset
from surrogate.expansion import IndependentPoles

COUNTS = 1, 2, 3, 4, 6, 8
_WIDE, _BROADEST_Q = (0.3, 0.995 * 2 * math.pi), 0.5  # all poles below diffraction
_DESIGNS = 10  # for each seed


def main(study: Study) -> None:
    jobs = {n: Job("holes", 160, SHORT.model_copy(update={"modes": n})) for n in COUNTS}
    study.done(each for job in jobs.values() for each in job.seeded())
    data = spectra_alone(FAMILIES["holes"].training(_DESIGNS * len(SEEDS), 0))
    errors = np.array([_from_true_poles(data[n : n + 1]) for n in range(len(data))])
    errors = errors.reshape(len(SEEDS), _DESIGNS, len(COUNTS), 2).mean(1)
    lines = {
        "True poles, constant background": dict(zip(COUNTS, errors[..., 0].T, strict=True)),
        "True poles, and a delay": dict(zip(COUNTS, errors[..., 1].T, strict=True)),
        "Trained network": {count: study.errors(job) for count, job in jobs.items()},
    }
    print_table(
        f"The mean squared error of S. True poles and their spectra are solved with {ORDERS} plane "
        f"waves, for three sets of {_DESIGNS} designs; networks are scored against {CONVERGED}.",
        ("Modes in each channel", *lines),
        ((count, *(spread(rows[count]) for rows in lines.values())) for count in COUNTS),
    )
    (axes,) = study.panels(1)
    for name, rows in lines.items():
        draw(axes, name, rows)
    axes.set(xlabel="Modes in each channel")


def _from_true_poles(design: Dataset) -> np.ndarray:
    """As (counts, 2). The poles that turn the phase most across the band come first."""
    family, omega = FAMILIES["holes"], design.omega[0].real
    assert family.motif
    structure = hole_structure(family.motif, family.domain, design.parameters[0].tolist())
    found = solve(structure, _WIDE, ORDERS, _BROADEST_Q).poles
    ports = torch.tensor([c.ports[0] for c in design.description.channels], dtype=torch.cdouble)
    errors = []
    for channel, port in enumerate(ports[:2]):  # the other two are the same
        poles = found.omega[(found.radiation @ ports.T).abs().argmax(1) == channel]
        turns = ((omega[-1] - poles) / (omega[0] - poles)).angle().abs()
        poles, true = poles[turns.argsort(descending=True)], design.scattering[0] @ port @ port
        errors.append([_backgrounds(poles[:count], omega, true) for count in COUNTS])
    return np.sum(errors, 0) * 2 / 16


def _backgrounds(poles: Tensor, omega: Tensor, true: Tensor) -> list[float]:
    """The error with the best constant phase, and with the best phase and delay."""
    amplitudes = (-poles.imag).sqrt()[:, None] + 0j
    form = IndependentPoles(poles.real, amplitudes, omega.new_zeros(1, 1))
    rest = true / form.scattering(omega)[:, 0, 0]
    delays = torch.arange(-500, 501)[:, None] / 100
    errors = 2 - 2 * (rest * torch.exp(-1j * delays * omega)).mean(1).abs()
    return [float(errors[len(delays) // 2]), float(errors.min())]
