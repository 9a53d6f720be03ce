"""A run's folder: which one to use, whose it is, and how its files are replaced."""

import hashlib
import itertools
import json
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from inverse_design import progress
from inverse_design.disk import LOCK, InUseError, file_errors, locked, read_record, write_whole
from inverse_design.errors import InputError
from surrogate.storage import PARTIAL, write_together

FORMAT = 1  # of run.json and of result.json
STATE, RESULT = "run.json", "result.json"
BIASED_MASK, ABSORPTION = "mask_biased.gds", "absorption.csv"  # only some runs have these
DESIGN, TOUCHSTONE = "design.gds", "scattering.s4p"  # only an unverified run may lack these
_USUAL = (DESIGN, "spectrum.csv", TOUCHSTONE, "summary.png", "report.html", RESULT)
OUTPUTS = (*_USUAL, BIASED_MASK, ABSORPTION)
EXPORTS, _ASIDE = "export", "interrupted"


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

    @property
    def for_interrupted(self) -> Path:
        """The best design so far never takes the place of a finished one."""
        has_result = (self.path / RESULT).exists() and not _result(self.path).get("interrupted")
        return self.path / _ASIDE if has_result else self.path


def replace_outputs(folder: Path, contents: dict[str, bytes]) -> None:
    """The folder never mixes two results, and has a result.json only while it has all of one."""
    with file_errors(folder):
        folder.mkdir(exist_ok=True)
        _set_exports_aside(folder, contents)
        write_together({folder / name: each for name, each in contents.items()}, _written(folder))
        if _result(folder / _ASIDE).get("interrupted"):
            write_together({}, _written(folder / _ASIDE))
            with suppress(OSError):  # unless the user keeps more there
                (folder / _ASIDE).rmdir()


@contextmanager
def claim(
    out: str | Path | None, name: str, job: object, force: bool, keep: Sequence[Path] = ()
) -> Iterator[RunFolder]:
    """Holds the folder for a job, which is any JSON value, until the block ends.

    No output may replace one of the inputs in `keep`.
    """
    numbered = (Path("results", f"{name}-{n}" if n > 1 else name) for n in itertools.count(1))

    def is_usable(path: Path) -> bool:
        with file_errors(path):
            if not (out or force):
                return _is_empty(path) or own_state(path, job).get("finished") is False
            if not (force or own_state(path, job)):
                _require_no_other_run(path)
            _require_replaceable(path, keep)
            return True

    with ExitStack() as held:
        for path in filter(is_usable, [Path(out)] if out else numbered):
            try:
                held.enter_context(locked(path))
            except InUseError:
                if out or force:
                    raise
                continue
            if is_usable(path):  # another run may have come and gone before the lock was taken
                break
            held.close()
        folder = RunFolder(path, _fingerprint(job), own_state(path, job).get("steps", {}))
        folder.save_state(folder.steps)
        yield folder
        folder.save_state({}, finished=True)


def own_state(path: Path, job: object) -> dict[str, Any]:
    """Empty unless the folder is this job's."""
    with suppress(InputError):
        if (state := read_record(path / STATE, FORMAT)).get("fingerprint") == _fingerprint(job):
            return state
    return {}


def _fingerprint(job: object) -> str:
    return hashlib.sha256(json.dumps(job, sort_keys=True).encode()).hexdigest()


def _result(folder: Path) -> dict[str, Any]:
    with suppress(InputError):
        return read_record(folder / RESULT, FORMAT)
    return {}


def _written(folder: Path) -> list[Path]:
    """What an earlier result left. A file that only some runs write may else be the user's own."""
    listed = _result(folder).get("files")
    names = (name for name in OUTPUTS if name in _USUAL or name in str(listed))
    return [folder / name for name in sorted(names, key=RESULT.__ne__)]


def _set_exports_aside(folder: Path, contents: dict[str, bytes]) -> None:
    """Those of another design could be sent for fabrication by mistake."""
    masks = (folder / name for name in (DESIGN, BIASED_MASK))
    changes = any(each.is_file() and each.read_bytes() != contents.get(each.name) for each in masks)
    if changes and (folder / EXPORTS).is_dir():
        names = (folder / f"{EXPORTS}-of-earlier-design-{n}" for n in itertools.count(1))
        moved = (folder / EXPORTS).rename(next(each for each in names if not each.exists()))
        progress.say(f"The exports of the earlier design are now in {moved}")


def _is_empty(path: Path) -> bool:
    found = (each for each in path.glob("*") if each.name != LOCK and each.suffix != PARTIAL)
    return not (path.is_file() or any(found))


def _require_no_other_run(path: Path) -> None:
    read_record(path / STATE, FORMAT)  # names a newer format
    if found := [name for name in (*OUTPUTS, STATE) if (path / name).exists()]:
        raise InputError(
            f"{path}: it holds {found[0]} from a different run; "
            "choose another folder, or replace its files with --force"
        )


def _require_replaceable(path: Path, keep: Sequence[Path]) -> None:
    if path.exists() and not path.is_dir():
        raise InputError(f"{path}: it is a file, not a folder")
    outputs = [folder / name for folder in (path, path / _ASIDE) for name in OUTPUTS]
    if blocked := [each for each in outputs if each.is_dir()]:
        raise InputError(f"{blocked[0]}: a folder is in the way of this output")
    for each in keep:
        if each.resolve() in map(Path.resolve, outputs):
            raise InputError(f"{each}: the output would replace this input; choose another folder")
