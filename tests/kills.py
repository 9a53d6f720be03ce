"""Kills a command at a random moment, looks at what it left, and gives the command again."""

import contextlib
import json
import os
import shutil
import signal
import time
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import numpy as np
import PIL.Image
import safetensors.torch

from tests.support import command, klayout_region, start


def _ends(ending):
    def check(path):
        assert path.read_text("utf-8").endswith(ending)

    return check


def _checksum(path):
    assert len(bytes.fromhex(path.read_text())) == 32


_READERS = {
    ".json": lambda path: json.loads(path.read_bytes()),
    ".gds": klayout_region,
    ".png": lambda path: PIL.Image.open(path).load(),
    ".html": _ends("</html>"),
    ".csv": _ends("\n"),
    ".s4p": _ends("\n"),
    ".sha256": _checksum,
}


def files_in(folder):
    """Without the hidden ones: locks, and writes that are under way."""
    found = (each.relative_to(folder) for each in folder.rglob("*") if each.is_file())
    return sorted(each for each in found if not any(p.startswith(".") for p in each.parts))


def assert_whole(folder):
    for path in (folder / each for each in files_in(folder)):
        _READERS.get(path.suffix, safetensors.torch.load_file)(path)
        if path.name == "result.json":
            listed = json.loads(path.read_bytes())["files"]
            assert all(path.with_name(name).exists() for name in listed)


def contents(folder):
    """Of every file, but for the times that a run reports."""
    found = {str(each): (folder / each).read_bytes() for each in files_in(folder)}
    for name in found:
        if name.endswith("result.json"):
            result = found[name] = json.loads(found[name])
            del result["search"]["seconds"]
        elif name.endswith("report.html"):
            found[name] = None
    return found


@contextlib.contextmanager
def _inside(folder):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    with contextlib.chdir(folder), mock.patch.dict(os.environ, QNM_DESIGN_CACHE="cache"):
        yield


@dataclass
class Trial:
    """A command with absolute paths, and what it gives when nothing disturbs it."""

    arguments: tuple
    folder: Path

    def __post_init__(self):
        with _inside(self.folder):
            process, started = self._begun(), time.monotonic()
            process.communicate()
        self.status = process.returncode
        self.seconds, self.expected = time.monotonic() - started, contents(self.folder)
        assert self.status in (0, 3)

    def _begun(self):
        """The command, once it has made its first file."""
        process = start(*self.arguments)
        while not os.listdir() and process.poll() is None:  # noqa: PTH208
            time.sleep(0.01)
        return process

    def killed(self, seed, how=signal.SIGKILL):
        """Between the command's first file and its end. Returns the contents that it left."""
        random, longest = np.random.default_rng(seed), self.seconds
        while True:
            with _inside(self.folder):
                process = self._begun()
                time.sleep(delay := random.uniform(0, longest))
                process.send_signal(how)
                assert "Traceback" not in (said := process.communicate()[1]), said
                assert_whole(self.folder)
                left = contents(self.folder)
                if process.returncode == self.status or left == self.expected:
                    longest = delay  # too late
                    continue
                assert process.returncode in (-how, 130), said
                assert command(*self.arguments).exit_code == self.status
            assert contents(self.folder) == self.expected
            assert not list(self.folder.rglob("*.partial"))
            return left
