"""Error against the number of training designs."""

from dataclasses import replace

import numpy as np

from benchmarks.markdown import print_table
from benchmarks.studies.jobs import Job, Study, draw, spread
from benchmarks.studies.plain import Plain


def compare(
    study: Study, ours: dict[str, list[Job]], plain: dict[str, tuple[Plain, tuple[int, ...]]]
) -> None:
    """The first of `ours` is the default model. Each plain network is tuned, and then trained on
    each of the numbers of designs beside it."""
    baselines = {}
    for name, (trial, sizes) in plain.items():
        best = trial.tuned(study)
        baselines[f"{name}, rate {best.rate:g}"] = [replace(best, samples=size) for size in sizes]
    lines = {**ours, **baselines}
    study.done(each for jobs in lines.values() for job in jobs for each in job.seeded())
    errors = {name: {job.samples: study.errors(job) for job in lines[name]} for name in lines}
    print_table(
        "The mean squared error of S on unseen designs: the median and the range over three seeds.",
        ("Network", "Designs", "Error", "Seconds of one core"),
        (
            (
                name,
                job.samples,
                spread(study.errors(job)),
                f"{study.errors(job, 'seconds').mean():.0f}",
            )
            for name, jobs in lines.items()
            for job in jobs
        ),
    )
    default = {size: np.median(each) for size, each in next(iter(errors.values())).items()}
    for size in sorted({size for name in baselines for size in errors[name]}):
        least = min(np.median(errors[name].get(size, np.inf)) for name in baselines)
        enough = min((count for count, error in default.items() if error <= least), default=None)
        print(
            f"\nThe best plain network reaches {least:.1e} with {size} designs; "
            + (f"ours does with {enough}, or N / {size / enough:g}." if enough else "ours never.")
        )
    (axes,) = study.panels(1)
    for name, rows in errors.items():
        draw(axes, name.split(", rate")[0], rows, linestyle="--" if name in baselines else "-")
    axes.set(xscale="log", xlabel="Training designs")
