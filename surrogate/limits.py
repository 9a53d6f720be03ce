"""What a stored data set or model must satisfy before it is used. Each check raises ValueError."""

import math
import stat
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from surrogate.domain import Channel, Domain

MAX_PORTS, MAX_PIXELS = 128, 192


def require_file(path: Path, limit: int) -> int:
    """Its size. A pipe or a device could block, or never end."""
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise ValueError("it is a folder, a pipe or a device, not a file")
    if status.st_size > limit:
        raise ValueError(f"it is past the limit of {limit} bytes")
    return status.st_size


def require_domain(domain: Domain) -> None:
    for name, (low, high) in domain.parameters.items():
        if not 0 <= high - low < math.inf:
            raise ValueError(f"the range of {name} is not finite and ascending")
    if not 0 <= domain.omega[0] <= domain.omega[1] < math.inf:
        raise ValueError("the range of omega is not positive, finite and ascending")
    if domain.unit_nm is not None and not 0 < domain.unit_nm < math.inf:
        raise ValueError("unit_nm is not positive and finite")


def ports_of(channels: Sequence[Channel]) -> int:
    """How many there are, which the channels must share out evenly."""
    rows = [row for channel in channels for row in channel.ports]
    if len(rows) > MAX_PORTS:
        raise ValueError(f"it is past the limit of {MAX_PORTS} ports")
    if not (
        {len(row) for row in rows} == {len(rows)}
        and len({len(channel.ports) for channel in channels}) == 1
        and all(0 <= channel.block < len(channels) for channel in channels)
        and np.abs(rows).max() <= 1
    ):
        raise ValueError("its channels do not share out the ports")
    return len(rows)
