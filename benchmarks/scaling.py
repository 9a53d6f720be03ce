"""Time and peak memory at the usual size, and at ten times that."""

from collections.abc import Callable

from benchmarks.markdown import Row, duration, megabytes, print_table, verdict
from benchmarks.measuring import Cost, function_cost, in_fresh_process
from benchmarks.shipped import SILICON_ON_OXIDE
from benchmarks.spectrum import ORDERS, PIXELS, POINTS, across_band, gradient, pixel_map, spectrum
from inverse_design.models.data import make_dataset
from inverse_design.runtime.executor import Executor

FACTOR, SAMPLES = 10, 50
NOISE = 0.1  # the share by which a linear cost may be measured too high


def main() -> None:
    print_table(
        f"At {ORDERS} plane waves, each size in a fresh process. Memory is the peak over the level "
        f"after the imports. Linear is a ratio of {FACTOR}, with {NOISE:.0%} allowed for noise.",
        ("What grows", "Size", "Time", "Ratio", "Memory", "Ratio", "Linear or better"),
        (
            _row(*case)
            for case in (
                ("Frequencies", _frequencies, POINTS),
                ("Pixels, with the gradient", _pixels, PIXELS**2),
                ("Training samples, one worker", _samples, SAMPLES),
            )
        ),
    )


def _frequencies(count: int) -> Cost:
    density, omega = pixel_map(), across_band(count)
    return function_cost(lambda: spectrum(density, omega))


def _pixels(count: int) -> Cost:
    density = pixel_map(round(count**0.5))
    return function_cost(lambda: gradient(density))


def _samples(count: int) -> Cost:
    executor = Executor(workers=1)

    def work() -> None:
        with executor.here():
            make_dataset(None, SILICON_ON_OXIDE, count, ORDERS, seed=0, executor=executor)

    return function_cost(work)


def _row(name: str, cost_at: Callable[[int], Cost], size: int) -> Row:
    usual, large = (in_fresh_process(cost_at, count) for count in (size, FACTOR * size))
    slower, bigger = large.seconds / usual.seconds, large.peak_bytes / usual.peak_bytes
    return (
        name,
        f"{size} → {FACTOR * size}",
        f"{duration(usual.seconds)} → {duration(large.seconds)}",
        f"{slower:.1f}",
        f"{megabytes(usual.peak_bytes)} → {megabytes(large.peak_bytes)}",
        f"{bigger:.1f}",
        verdict(max(slower, bigger) <= FACTOR * (1 + NOISE)),
    )
