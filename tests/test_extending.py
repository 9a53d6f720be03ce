"""The architecture page's additions, made to a copy of the package."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import get_args

from inverse_design.optimise.optimisers import optimiser_named
from inverse_design.optimise.settings import Method
from tests.manual import DOCS, ROOT, blocks
from tests.support import recipe_file

# A new hole's model takes too long to train, so a circle is searched and diamonds are only drawn.
SCRIPT = """
import torch
import inverse_design as qd
from inverse_design.geometry.motif import Motif

result = qd.run("recipe.toml")
assert result.met and result.targets[1].reached.worst_value < 1e-3

diamond = Motif.of(qd.load_recipe("diamond.toml").device)
cell, clear, corner = (torch.tensor(each).double() for each in ([[600, 600]], 30, [[30]]))
values = diamond.sized(torch.ones(1, 1), diamond.limits(cell, clear, corner, 30))
outline = diamond.outlines(values, cell, 64)
assert 269 < outline.abs().max() <= 270 and outline.abs().sum(-1).max() < 283
"""


def apply(diff):
    for file, changes in re.findall(r"^--- (.*)\n((?:(?!--- ).*\n)*)", diff, re.MULTILINE):
        text = Path(file).read_text("utf-8")
        for hunk in changes.split("@@\n"):
            lines = hunk.splitlines(keepends=True)
            old, new = ("".join(each[1:] for each in lines if each[0] != drop) for drop in "+-")
            assert text.count(old) == 1, (file, old)
            text = text.replace(old, new)
        Path(file).write_text(text, "utf-8")


def test_a_hole_a_quantity_and_an_optimiser_can_be_added_as_the_page_says():
    shutil.copytree(ROOT / "inverse_design", "inverse_design")
    for _, diff in blocks(DOCS / "architecture.md"):
        apply(diff)
    recipe_file(hole="diamond").rename("diamond.toml")
    recipe_file(
        band=(1500, 1600),
        targets=[{"wavelength_nm": 1550, "q": 200}],
        masks=[{"quantity": "conversion", "wavelength_nm": [1540, 1560], "max": 0.1}],
        search={"method": "random"},
        period_nm=[560, 780],
    )
    environment = os.environ | {"PYTHONPATH": str(ROOT)}  # the working folder comes first
    subprocess.run([sys.executable, "-c", SCRIPT], env=environment, check=True)


def test_every_name_in_the_schema_has_its_code():
    assert all(callable(optimiser_named(name)) for name in get_args(Method))
