"""What a wheel holds, and workers as they start on other systems. `make wheel` tries a real one."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

import inverse_design as qd
from tests.manual import ROOT
from tests.support import Q200

SETUPTOOLS = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["setuptools"]
SCRIPT = """
import sys
from joblib.externals.loky.backend.context import set_start_method
import inverse_design as qd

if __name__ == "__main__":
    set_start_method("spawn")
    qd.dataset(sys.argv[1], "données é.safetensors", samples=4, orders=21, workers=2)
else:
    open("a worker imported the script", "w").close()
"""


def test_the_wheel_holds_every_file_of_the_packages():
    shipped = set()
    for package in SETUPTOOLS["packages"]:
        folder = ROOT / SETUPTOOLS["package-dir"].get(package, package.replace(".", "/"))
        for pattern in ("*.py", *SETUPTOOLS["package-data"].get(package, ())):
            shipped.update(folder.glob(pattern))
    files = {
        file
        for folder in ("inverse_design", "surrogate", "recipes")
        for file in (ROOT / folder).rglob("[!.]*")
        if file.is_file() and file.suffix != ".pyc"
    }
    assert shipped == files


def test_spawned_workers_give_the_same_answers_in_a_folder_with_spaces_and_accents():
    (home := Path("Zoë's résumé").resolve()).mkdir()
    (home / "mon script.py").write_text(SCRIPT, "utf-8")
    environment = os.environ | {"PYTHONPATH": str(ROOT), "TMPDIR": str(home)}
    subprocess.run([sys.executable, "mon script.py", Q200], cwd=home, env=environment, check=True)
    assert (home / "a worker imported the script").exists()
    alone = qd.dataset(Q200, samples=4, orders=21, workers=1).path
    assert (home / "données é.safetensors").read_bytes() == alone.read_bytes()
