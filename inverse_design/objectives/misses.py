from inverse_design.objectives.objective import Residuals

__all__ = ["Residuals"]
