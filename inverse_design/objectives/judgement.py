from inverse_design.objectives.verdict import Observation

__all__ = ["Observation"]
