"""A run's folder: which one to use, whose it is, and writes that are never half done."""

import hashlib
import itertools
import json
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import filelock

from inverse_design.errors import InputError
from surrogate import storage

FORMAT = 1
STATE = "run.json"
BIASED_MASK, ABSORPTION = "mask_biased.gds", "absorption.csv"  # only some runs have these
DESIGN, TOUCHSTONE = "design.gds", "scattering.s4p"  # only an unverified run may lack these
OUTPUTS = (
    DESIGN,
    "spectrum.csv",
    TOUCHSTONE,
    "summary.png",
    "report.html",
    "result.json",
    BIASED_MASK,
    ABSORPTION,
)
_LOCK = ".lock"


@dataclass(frozen=True)
class RunFolder:
    path: Path
    fingerprint: str  # of everything that decides the result
    steps: dict[str, Any]  # what an interrupted run had finished

    def save_state(self, steps: dict[str, Any], finished: bool = False) -> None:
        state = {"format": FORMAT, "fingerprint": self.fingerprint, "finished": finished}
        self.write(STATE, json.dumps(state | {"steps": steps}).encode())

    def write(self, name: str, content: bytes) -> None:
        write_whole(self.path / name, content)

    def drop_earlier(self, keep: Collection[str]) -> None:
        """Removes what only the run that this one replaces had written: it would mislead."""
        earlier = _record(self.path / "result.json").get("files")
        with _writing(self.path):
            for name in {DESIGN, TOUCHSTONE}.difference(keep):
                (self.path / name).unlink(missing_ok=True)
            for name in (BIASED_MASK, ABSORPTION):
                if isinstance(earlier, list) and name in earlier and name not in keep:
                    (self.path / name).unlink(missing_ok=True)


def write_whole(path: Path, content: bytes) -> None:
    with _writing(path.parent):
        path.parent.mkdir(parents=True, exist_ok=True)
        storage.write_whole(path, content)


@contextmanager
def claim(
    out: str | Path | None, name: str, job: object, force: bool, keep: Sequence[Path] = ()
) -> Iterator[RunFolder]:
    """Holds the folder for a job, which is any JSON value, until the block ends.

    No output may replace one of the inputs in `keep`.
    """
    numbered = (Path("results", f"{name}-{n}" if n > 1 else name) for n in itertools.count(1))
    for path in [Path(out)] if out else numbered:
        with ExitStack() as held:
            with _writing(path):
                own = bool(state := own_state(path, job))
                resumes = own and not state.get("finished") and not force
                if out and not (own or force):
                    _require_no_other_run(path)
                if not (out or resumes or force or _is_empty(path)):
                    continue
                _require_replaceable(path, keep)
                path.mkdir(parents=True, exist_ok=True)
                try:
                    held.enter_context(filelock.FileLock(path / _LOCK, blocking=False))
                except filelock.Timeout:
                    if out or force:
                        raise InputError(f"{path}: another run is writing here") from None
                    continue
            folder = RunFolder(path, _fingerprint(job), state.get("steps", {}) if resumes else {})
            folder.save_state(folder.steps)
            yield folder
            folder.save_state({}, finished=True)
            return


def own_state(path: Path, job: object) -> dict[str, Any]:
    """Empty unless the folder is this job's."""
    with _writing(path):
        state = _record(path / STATE)
    return state if state.get("fingerprint") == _fingerprint(job) else {}


def _fingerprint(job: object) -> str:
    return hashlib.sha256(json.dumps(job, sort_keys=True).encode()).hexdigest()


def _record(path: Path) -> dict[str, Any]:
    """Empty unless the file holds JSON in this release's format."""
    try:
        state = json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return {}
    return state if isinstance(state, dict) and state.get("format") == FORMAT else {}


def _is_empty(path: Path) -> bool:
    return not path.exists() or (path.is_dir() and all(f.name == _LOCK for f in path.iterdir()))


def _require_no_other_run(path: Path) -> None:
    if found := [name for name in (*OUTPUTS, STATE) if (path / name).exists()]:
        raise InputError(
            f"{path}: it holds {found[0]} from a different run; "
            "choose another folder, or replace its files with --force"
        )


def _require_replaceable(path: Path, keep: Sequence[Path]) -> None:
    if path.exists() and not path.is_dir():
        raise InputError(f"{path}: it is a file, not a folder")
    for name in OUTPUTS:
        if (path / name).is_dir():
            raise InputError(f"{path / name}: a folder is in the way of this output")
        for each in keep:
            if (path / name).resolve() == each.resolve():
                raise InputError(
                    f"{each}: the output would replace this input; choose another folder"
                )


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: the folder can't be written ({error.strerror})") from error
