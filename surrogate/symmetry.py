"""How a structure's symmetry splits its ports into channels.

A mirror in z swaps the first half of the ports with the second. For the other symmetries the ports
come in pairs, E along x and then along y: a mirror in x or y keeps the two apart, and c4v also
makes them alike.
"""

import math
from collections.abc import Collection
from typing import Literal

import numpy as np

from surrogate.domain import Channel

Symmetry = Literal["none", "mirror-z", "mirror-x", "mirror-y", "mirror-xy", "c4v"]


def channels_of(ports: int, symmetries: Collection[str]) -> tuple[Channel, ...]:
    apart, mirrored = bool(set(symmetries) - {"none", "mirror-z"}), "mirror-z" in symmetries
    if ports % (needed := 2 ** (apart + mirrored)):
        raise ValueError(
            f"symmetry: {', '.join(symmetries)} needs a multiple of {needed} ports, not {ports}"
        )
    planes = np.eye(2)[:, None] if apart else np.ones((1, 1, 1))
    depths = math.sqrt(0.5) * np.array([[[1, 1]], [[1, -1]]]) if mirrored else np.ones((1, 1, 1))
    return tuple(
        Channel(
            block=j if "c4v" in symmetries else i * len(depths) + j,
            ports=np.kron(np.kron(depth, np.eye(ports // needed)), plane).tolist(),
        )
        for i, plane in enumerate(planes)
        for j, depth in enumerate(depths)
    )
