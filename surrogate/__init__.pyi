from .dataset import Dataset as Dataset
from .evaluation import evaluate as evaluate
from .model import Model as Model
from .options import Options as Options
from .training import train as train
