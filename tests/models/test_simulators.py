"""Networks as simulators: their gradients, what they refuse, and how often they are read."""

import shutil
from pathlib import Path

import pytest
import torch

import inverse_design as qd
from inverse_design.geometry.designs import Designs
from inverse_design.models.choice import surrogate_for
from surrogate.model import PRETRAINED, Model, shipped_models
from tests.support import CIRCLE_MODEL, tensor

MEMBRANE = {"kind": "phc", "period_nm": 620, "thickness_nm": 220, "material": 3.48, "substrate": 1}
ON_OXIDE = MEMBRANE | {"kind": "freeform", "period_nm": 880, "substrate": 1.45}
BAND = {"wavelength_nm": [1500, 1600]}


def surrogate(device, **tables):
    recipe = qd.load_recipe({"device": device, "band": BAND} | tables)
    return surrogate_for(recipe.problem, recipe.model)


def transmission(response):
    return response.s_matrix(tensor([1510, 1590])).powers()[0, :, 0]


def test_gradients_by_the_sizes_the_shape_and_the_index_match_finite_differences():
    simulator = surrogate(MEMBRANE, model={"folder": str(CIRCLE_MODEL)})

    def figures(point):
        designs = Designs(point[None, [0, 0]], point[None, 1:2], (point[None, 2:3],))
        return transmission(simulator(designs, {"material": point[3] / 100}))

    point = tensor([620, 220, 150, 348]).requires_grad_()
    assert torch.autograd.gradcheck(figures, point, eps=1e-4, atol=1e-7)
    assert torch.autograd.grad(figures(point)[0], point)[0].abs().min() > 1e-5


def test_gradients_by_a_map_and_the_substrate_match_finite_differences():
    simulator, x = surrogate(ON_OXIDE), torch.linspace(-1, 1, 48, dtype=torch.float64)
    sizes, radius = (tensor([[880, 880]]), tensor([[220]])), torch.hypot(x, x[:, None])

    def figure(point):
        designs = Designs(*sizes, ((10 * (radius - point[0])).sigmoid()[None],))
        return transmission(simulator(designs, {"substrate": point[1]})).sum()

    point, steps = tensor([0.5, 1.45]).requires_grad_(), 5e-4 * torch.eye(2)
    differences = [(figure(point + by) - figure(point - by)).item() / 1e-3 for by in steps]
    assert torch.autograd.grad(figure(point), point)[0].tolist() == pytest.approx(differences, 0.03)


@pytest.mark.parametrize(
    ("device", "name", "value"),
    [
        (ON_OXIDE, "superstrate", 1.0),
        (ON_OXIDE, "material", 3.48 + 0j),
        (
            ON_OXIDE | {"substrate": 1, "below": [{"material": 1.45, "thickness_nm": 3000}]},
            "substrate",
            1.0,
        ),
    ],
)
def test_a_gradient_that_the_network_lacks_is_refused(device, name, value):
    simulator = surrogate(device)
    thicknesses = tensor([[each.thickness_nm for each in simulator.problem.device.layers]])
    designs = Designs(tensor([[880, 880]]), thicknesses, (torch.full((1, 36, 36), 0.7),))
    usual = transmission(simulator(designs))
    assert transmission(simulator(designs, {name: torch.tensor(value)})).equal(usual)
    with pytest.raises(qd.InputError, match=f"device.{name}: this model has a gradient only by"):
        simulator(designs, {name: torch.tensor(value, requires_grad=True)})


def test_a_recipe_names_a_shipped_model_and_a_process_reads_it_once():
    name = "silicon-on-oxide-freeform"
    shipped = surrogate(ON_OXIDE, model={"folder": name}).model
    assert surrogate(ON_OXIDE).model is shipped
    card = Path(shutil.copytree(PRETRAINED / name, name), "card.json")
    own = surrogate(ON_OXIDE, model={"folder": name}).model
    assert own is not shipped
    card.write_text(card.read_text().replace(own.card.trained_on, "other designs"))
    assert surrogate(ON_OXIDE, model={"folder": name}).model.card.trained_on == "other designs"
    with pytest.raises(qd.InputError, match=f"model.folder: .*one of those shipped: .*{name}"):
        surrogate(ON_OXIDE, model={"folder": "silicon"})


@pytest.mark.parametrize("name", shipped_models())
def test_a_shipped_model_is_written_as_it_was_read(name):
    stored = (PRETRAINED / name / "weights.safetensors").read_bytes()
    assert Model.load(name).files()["weights.safetensors"] == stored
