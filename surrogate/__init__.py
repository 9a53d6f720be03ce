"""Networks that learn scattering through its quasinormal modes. Needs nothing of inverse_design."""

from surrogate.dataset import Dataset
from surrogate.evaluation import evaluate
from surrogate.model import Model
from surrogate.options import Options
from surrogate.training import train

__all__ = ["Dataset", "Model", "Options", "evaluate", "train"]
