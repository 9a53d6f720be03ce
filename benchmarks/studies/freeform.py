"""Error against the number of designs, for free-form silicon on oxide."""

from benchmarks.studies.jobs import Job, Study
from benchmarks.studies.plain import Plain
from benchmarks.studies.sizes import compare
from surrogate import Options

FAMILY, SIZES = "free form", (600, 6000)


def main(study: Study) -> None:
    published = Options(steps=1000, width=32, head="poles", modes=20)
    ours = {
        "Ours": [Job(FAMILY, count, Options(steps=1000, width=32)) for count in (60, 600)],
        "DenseNet to independent poles": [Job(FAMILY, 6000, published)],
    }
    plain = {
        f"Plain {depth} x {width}": (Plain(FAMILY, 4000, width, depth, steps=2000), SIZES)
        for width, depth in ((64, 3), (128, 4), (256, 4))
    }
    plain["Plain DenseNet"] = Plain(FAMILY, 4000, 32, 3, steps=2000, densenet=True), SIZES
    compare(study, ours, plain)
