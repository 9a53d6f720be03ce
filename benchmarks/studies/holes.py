"""Error against the number of designs, for holes of five numbers with fourfold symmetry."""

from benchmarks.studies.jobs import Job, Study
from benchmarks.studies.plain import Plain
from benchmarks.studies.sizes import compare
from surrogate import Options

SHORT, LONG = Options(steps=1500), Options(steps=6000)
SUPERVISED, FROM_SPECTRA = Job("holes", 160, LONG), Job("holes", 160, LONG, "spectra")


def main(study: Study) -> None:
    ours = {
        "Ours": [*(Job("holes", count, SHORT) for count in (20, 40, 80)), SUPERVISED],
        "Ours, from spectra alone": [Job("holes", 40, SHORT, "spectra"), FROM_SPECTRA],
        "Independent poles": [
            Job("holes", count, options.model_copy(update={"head": "poles"}))
            for count, options in ((40, SHORT), (160, LONG))
        ],
    }
    plain = {
        f"Plain {depth} x {width}": (Plain("holes", 800, width, depth, steps=3000), (800, 3200))
        for width, depth in ((64, 3), (128, 4), (256, 4))
    }
    plain["Plain 4 x 128, longer"] = Plain("holes", 3200, 128, 4, steps=12000), (3200,)
    compare(study, ours, plain)
