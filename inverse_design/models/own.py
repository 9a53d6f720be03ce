"""The model that a recipe names: loaded, and refused unless it can answer what the recipe asks."""

import itertools
import math

import numpy as np
import torch

from inverse_design.analysis.problem import focus
from inverse_design.fabrication.space import HoleSpace, sizes_at
from inverse_design.models.imported import SIZES, Imported
from inverse_design.models.library import domain_of
from inverse_design.objectives.curve import CurveTarget
from inverse_design.recipe.schema import Recipe
from surrogate.domain import Interval, within
from surrogate.model import Model
from surrogate.storage import DamagedFileError

_FAR = 0.1  # an rms difference of powers


def own_model(recipe: Recipe) -> Model:
    assert recipe.model
    try:
        return Model.load(recipe.model.path)
    except DamagedFileError as error:
        raise recipe.refusal("model.folder", str(error)) from error


def fitted(recipe: Recipe, model: Model) -> Recipe:
    """The recipe with its ranges cut to what the model knows. Raises InputError."""
    if not model.card.domain.is_imported:
        _require_covered(recipe, model)
        return recipe if recipe.is_verified else _with_known_band(recipe, focus(recipe))
    imported = Imported(model, recipe)
    _require_ports(imported)
    _require_answers(imported)
    _require_settings(imported)
    _require_kind(imported)
    if recipe.has_device:
        _require_geometry(imported)
        recipe = _with_known_sizes(imported)
    return recipe if recipe.is_verified else _with_known_band(recipe, imported.wavelengths_nm)


def disagreement(
    recipe: Recipe, model: Model, predicted: np.ndarray | None, solved: np.ndarray
) -> list[str]:
    """A note, if the two spectra of a design are far apart. Each has rows of λ, Tx, Rx, Ty, Ry."""
    whose = "The figures are our solver's, for the recipe's stack."
    if predicted is None:
        return [f"The model does not cover this design, so it predicts nothing for it. {whose}"]
    rows = predicted[(solved[0, 0] <= predicted[:, 0]) & (predicted[:, 0] <= solved[-1, 0])]
    there = np.column_stack([np.interp(rows[:, 0], solved[:, 0], each) for each in solved.T[1:]])
    apart = np.sqrt(np.square(rows[:, 1:] - there).sum(0) / max(len(rows), 1)).reshape(2, 2)
    ports = len(Imported(model, recipe).ports)
    by_light = apart[:, 1] if ports == 1 else apart.max(1)
    if ports < 4 and recipe.target.axes:
        by_light = by_light[["xy".index(axis) for axis in recipe.target.axes]]
    if (error := by_light.max() if ports == 4 else by_light.min()) <= _FAR:
        return []
    return [
        f"The model's prediction for this design is far from our solver's, by {error:.2g} rms in "
        f"power: it may describe another stack, or know this design poorly. {whose}"
    ]


def _require_covered(recipe: Recipe, model: Model) -> None:
    """For a model in our own units."""
    assert recipe.model
    if not recipe.has_device:
        raise recipe.refusal("device", "required, as the model was trained on a recipe's device")
    if recipe.model.parameters or recipe.model.ports not in (None, (1, 2, 3, 4)):
        cause = "ports and parameters apply only to a model of imported data; leave them out"
        raise recipe.refusal("model", cause)
    known, needed = model.card.domain, domain_of(recipe, focus(recipe))
    if known.covers(needed):
        return
    has, needs = (each.parameters | {"ω = 2π period / λ": each.omega} for each in (known, needed))
    if (known.family, known.lattice, has.keys()) != (needed.family, needed.lattice, needs.keys()):
        own, wanted = (
            f"{each.family} on a {each.lattice} lattice ({', '.join(each.parameters)})"
            for each in (known, needed)
        )
        cause = f"the model is of {own}, and the recipe of {wanted}"
    else:
        cause = "; ".join(
            f"{name} is {_text(has[name])} in the model, and the recipe needs {_text(span)}"
            for name, span in needs.items()
            if not within(span, has[name])
        )
        cause += " (lengths in periods)"
    raise recipe.refusal("model.folder", f"{cause}. Train one on data made from this recipe")


def _require_ports(imported: Imported) -> None:
    count, ports = imported.port_count, imported.ports
    if len(ports) not in (1, 2, 4):
        cause = f"required, as the model has {count}: say which are [top, bottom]"
        raise imported.recipe.refusal("model.ports", cause)
    if max(ports) > count:
        raise imported.recipe.refusal("model.ports", f"the model has {count}, so no {max(ports)}")


def _require_answers(imported: Imported) -> None:
    recipe, known = imported.recipe, imported.wavelengths_nm
    targets, band = recipe.target, recipe.band.wavelength_nm
    if len(imported.ports) < 4 and len(targets.axes) > 1:
        raise recipe.refusal("target", "the model's ports don't tell x from y; name only one")
    spans = [
        (e.wavelength_nm - e.clear_nm, e.wavelength_nm + e.clear_nm) for e in targets.resonance
    ]
    spans += [curve.span(band) for curve in targets.curves]
    for target, span in zip(targets.all, spans, strict=True):
        if not within(span, known):
            cause = f"it needs {_text(span)} nm, and the model knows {_text(known)} nm"
            hint = "; use [band] to take a part of it" * (target.kind == "spectrum")
            raise recipe.refusal(targets.key(target), cause + hint)
    for curve in targets.curves:
        if cause := _unanswerable(curve, imported):
            raise recipe.refusal(targets.key(curve), cause)


def _unanswerable(curve: CurveTarget, imported: Imported) -> str:
    is_circular = bool({curve.polarization, curve.analyzer} & {"left", "right"})
    if imported.model.card.errors.of_powers and (curve.is_phase or is_circular):
        return "it depends on phases, and the model learnt powers alone"
    if len(imported.ports) == 1 and curve.quantity.startswith("transmission"):
        return "a model with one port knows only reflection"
    top, bottom = np.array_split(np.array(imported.ports) - 1, 2)
    outlets = {"t": bottom, "r": top}.get(curve.quantity[0], [*top, *bottom])
    for entry in itertools.product(outlets, top):
        if entry in imported.model.card.unlearnt:
            return f"it depends on S{entry[0] + 1}{entry[1] + 1}, which the model's data lacked"
    if len(imported.ports) < 4 and (is_circular or curve.analyzer not in ("all", "same")):
        return "circular light and analyzers need a model with ports for both x and y"
    return ""


def _require_settings(imported: Imported) -> None:
    known = imported.model.card.domain.parameters
    for name, span in imported.box.items():
        if name not in known:
            cause = f"the model has no such parameter; it has {', '.join(known) or 'none'}"
        elif not within(span, known[name]):
            cause = f"{_text(span)} is outside the model's range, {_text(known[name])}"
        else:
            continue
        raise imported.recipe.refusal(f"model.parameters.{name}", cause)


def _require_kind(imported: Imported) -> None:
    recipe, card = imported.recipe, imported.model.card
    is_freeform = recipe.has_device and recipe.device.kind == "freeform"
    if card.architecture.pixels and not is_freeform:
        cause = 'the model reads pixel maps, so it needs a [device] with kind = "freeform"'
        raise recipe.refusal("model.folder", cause)
    if is_freeform and not (card.architecture.pixels and card.domain.lattice != "none"):
        cause = 'kind = "freeform" needs a model of periodic pixel maps, and this is none'
        raise recipe.refusal("model.folder", cause)


def _require_geometry(imported: Imported) -> None:
    recipe, box, reach = imported.recipe, imported.box, _reach(imported.recipe)
    assert recipe.model
    for name, (low, high) in box.items():
        if name in reach and name in recipe.model.parameters:
            cause = "it belongs to the geometry, which [device] and [fabrication] settle"
            raise recipe.refusal(f"model.parameters.{name}", cause)
        if name not in reach and low < high:
            raise recipe.refusal(
                f"model.parameters.{name}",
                f"it is none of this geometry's ({', '.join(reach)}), "
                f"so give it one value, from {_text((low, high))}",
            )
    for name, (low, high) in reach.items():
        key = f"device.{name}" if name in SIZES else "device"
        follows = name.startswith("corner") or (name == SIZES[2] and recipe.device.tied_aspect)
        if name not in box and low < high and not follows:
            known = ", ".join(box) or "none"
            cause = f"{name} is searched, but is none of the model's parameters ({known})"
            raise recipe.refusal(key, cause)
        if name in box and (high < box[name][0] or low > box[name][1]):
            cause = f"{name} is {_text((low, high))} here, and the model knows {_text(box[name])}"
            raise recipe.refusal(key, cause)


def _reach(recipe: Recipe) -> dict[str, Interval]:
    """The ranges of our geometry's parameters, by the names that an imported model gives them."""
    device = recipe.device
    reach = dict[str, Interval](zip(SIZES, (*device.sizes[:2], device.periods_y), strict=True))
    if device.kind == "phc":
        space, ends = (
            HoleSpace(recipe.device, recipe.fabrication),
            torch.tensor([[0.0] * 3, [1.0] * 3], dtype=torch.float64),
        )
        ranges = space.motif.ranges(space.limits(sizes_at(device, ends)[:, ::2]))
        reach |= zip(space.motif.size_names, ranges.values(), strict=True)
    return reach


def _with_known_sizes(imported: Imported) -> Recipe:
    recipe = imported.recipe
    for name, (low, high) in zip(SIZES, recipe.device.sizes, strict=True):
        known = imported.box.get(name, (low, high))
        if low == high or within((low, high), known):
            continue
        low, high = max(low, math.ceil(known[0])), min(high, math.floor(known[1]))
        if low > high:
            cause = f"the model knows {_text(known)}, which holds no whole nanometre"
            raise recipe.refusal(f"device.{name}", cause)
        device = recipe.device.model_copy(update={name: low if low == high else (low, high)})
        note = f"The range of {name} is cut to what the model knows: {_text((low, high))}."
        recipe = recipe.model_copy(update={"device": device}).noting(note)
    return recipe


def _with_known_band(recipe: Recipe, known: Interval) -> Recipe:
    if within(band := recipe.band.wavelength_nm, known):
        return recipe
    band = max(band[0], known[0]), min(band[1], known[1])
    cut = recipe.model_copy(update={"band": recipe.band.model_copy(update={"wavelength_nm": band})})
    return cut.noting(f"The band is cut to what the model knows: {_text(band)} nm.")


def _text(span: Interval) -> str:
    return " to ".join(dict.fromkeys(f"{end:g}" for end in span))
