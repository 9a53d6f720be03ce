"""The user's cache: a folder of data and a model for each domain, within a limit on their size."""

import contextlib
import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from inverse_design.runtime.disk import InUseError, locked
from inverse_design.runtime.errors import InputError

PLACE_VARIABLE, LIMIT_VARIABLE = "QNM_DESIGN_CACHE", "QNM_DESIGN_CACHE_MB"
MODEL = "model"
_DEFAULT_MB = 2000
_NAME = re.compile(r".+-[0-9a-f]{16}(-cuda)?")


@dataclass(frozen=True)
class Entry:
    path: Path
    megabytes: float
    used: float  # a timestamp


def root() -> Path:
    return Path(os.environ.get(PLACE_VARIABLE) or platformdirs.user_cache_dir("qnm-design"))


def limit_mb() -> int:
    text = os.environ.get(LIMIT_VARIABLE, "").strip() or str(_DEFAULT_MB)
    if not re.fullmatch(r"[0-9]{1,12}", text):
        raise InputError(f"{LIMIT_VARIABLE}: must be a whole number of megabytes, not {text!r}")
    return int(text)


def entries() -> list[Entry]:
    """The last used first. The cache may be a folder that holds other things too."""
    found = []
    for path in root().glob("*/"):
        with contextlib.suppress(FileNotFoundError):  # another run is removing it
            if _NAME.fullmatch(path.name) and any(path.glob("*-designs-*-waves-*")):
                size = sum(each.stat().st_size for each in path.rglob("*") if each.is_file())
                found.append(Entry(path, size / 1e6, path.stat().st_mtime))
    return sorted(found, key=lambda entry: -entry.used)


def mark_used(home: Path) -> None:
    with contextlib.suppress(OSError):  # a cache may be shared read-only
        os.utime(home)


def held(home: Path) -> contextlib.AbstractContextManager[None]:
    """No other run builds or removes this entry until the block ends."""
    waiting = f"Waiting for another run, which is training the same model in {home}"
    return locked(home, _lock(home), waiting)


def trim(most_mb: float) -> list[Entry]:
    """Removes the entries that were used longest ago, but none that is held. Returns them."""
    found, removed = entries(), []
    size = sum(entry.megabytes for entry in found)
    for entry in reversed(found):
        if size > most_mb or not most_mb:
            with contextlib.suppress(InUseError), locked(entry.path, _lock(entry.path)):
                shutil.rmtree(entry.path)
                size -= entry.megabytes
                removed.append(entry)
    return removed


def _lock(home: Path) -> Path:
    """Apart from the entry, so that removing that leaves the lock as it is."""
    (folder := home.parent / ".locks").mkdir(parents=True, exist_ok=True)
    return folder / home.name
