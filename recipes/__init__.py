"""The shipped recipes, installed as `inverse_design.templates` for `qnm-design new`."""
