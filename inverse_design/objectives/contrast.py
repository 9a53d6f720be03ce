from inverse_design.objectives.poles import around, contrast

__all__ = ["around", "contrast"]
