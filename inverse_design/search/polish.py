"""Gauss-Newton steps on the solver's own poles."""

import numpy as np
import scipy.optimize

from inverse_design.search.objective import Objective, linearise

_STEPS = 20
_CLOSE = 0.03**2  # a squared miss below which the correction on the polygons takes over
_FIRST_REACH, _LEAST_REACH = 0.1, 2e-4  # of a step, in sides of the cube


def polish(objective: Objective, point: np.ndarray) -> tuple[np.ndarray, float]:
    """A better point nearby, and its sum of squared residuals."""

    def linearised(at: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return linearise(lambda cube: objective.residuals(cube[None]), at)

    misses, jacobian = linearised(point)
    reach = _FIRST_REACH
    for _ in range(_STEPS):
        step = least_step(misses, jacobian, point, reach)
        now, hoped = misses @ misses, np.sum((misses + jacobian @ step) ** 2)
        if now < _CLOSE or hoped > 0.99 * now or reach < _LEAST_REACH:
            break
        tried = linearised(point + step)
        gain = (now - tried[0] @ tried[0]) / (now - hoped)
        if gain > 0:
            point, (misses, jacobian) = point + step, tried
        reach = np.abs(step).max() * (2 if gain > 0.5 else 1 if gain > 0.1 else 0.3)
    return point, float(misses @ misses)


def least_step(
    misses: np.ndarray, jacobian: np.ndarray, point: np.ndarray, reach: float
) -> np.ndarray:
    """The shortest step that best cancels the misses, within `reach` and inside the cube."""
    matrix = np.vstack([jacobian, 0.1 * np.eye(len(point))])
    bounds = np.maximum(-point, -reach), np.minimum(1 - point, reach)
    step = scipy.optimize.lsq_linear(matrix, np.pad(-misses, (0, len(point))), bounds, "bvls").x
    return (point + step).clip(0, 1) - point
