"""Predicted poles against the solver's, for a model that was trained on spectra alone."""

import numpy as np
import torch

from benchmarks.markdown import print_table
from benchmarks.studies.families import FAMILIES
from benchmarks.studies.holes import FROM_SPECTRA
from benchmarks.studies.jobs import Study, spread
from surrogate.evaluation import listed_poles

_RANGES = {
    "All": (0, np.inf),
    "Q below 100": (0, 100),
    "100 to 1000": (100, 1e3),
    "Above 1000": (1e3, np.inf),
}


def main(study: Study) -> None:
    test = FAMILIES["holes"].test
    pairings = [listed_poles(model.network, test) for model in study.models(FROM_SPECTRA)]
    true, predicted = pairings[0].true.numpy(), torch.stack([p.predicted for p in pairings]).numpy()
    q, predicted_q = (-each.real / (2 * each.imag) for each in (true, predicted))
    misses = np.abs(true.real / predicted.real - 1), np.abs(predicted_q / q - 1)
    print_table(
        f"The errors of the bright poles of {len(test)} unseen designs, over three seeds.",
        ("Poles", "Count", "Median in wavelength", "Median in Q", "90% in wavelength", "90% in Q"),
        (
            (
                name,
                (kept := (low <= q) & (q < high)).sum(),
                *(
                    spread(np.percentile(each[:, kept], share, axis=1), form)
                    for share in (50, 90)
                    for each, form in zip(misses, (".3%", ".1%"), strict=True)
                ),
            )
            for name, (low, high) in _RANGES.items()
        ),
    )
    false = [len(each.false) / len(test) for each in pairings]
    print(f"\nFalse poles for each design: {spread(false, '.2f')}")
    wavelengths, qs = study.panels(2)
    wavelengths.scatter(2 * np.pi / true.real, 2 * np.pi / predicted[0].real, 6)
    wavelengths.set(xlabel="Wavelength / period, solved", ylabel="Predicted")
    qs.scatter(q, predicted_q[0], 6)
    qs.set(xlabel="Q, solved", ylabel="Predicted", xscale="log", yscale="log")
    for axes, (low, high) in ((wavelengths, (2, 3)), (qs, (10, 100))):
        axes.axline((low, low), (high, high), color="grey", linewidth=0.5)
