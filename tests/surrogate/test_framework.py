"""Every form of the expansion, and training on other people's data, against closed forms."""

import itertools
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import scipy.stats
import torch
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.shipped import SILICON_ON_OXIDE
from inverse_design.models.data import make_dataset
from inverse_design.runtime.executor import Executor
from surrogate import Dataset, Model, Options, train, training
from surrogate.evaluation import squared_errors
from surrogate.expansion import IndependentPoles
from surrogate.model import PRETRAINED, new_network
from surrogate.rational import fitted_poles
from surrogate.training import typical_delays
from tests.support import assert_physical, tensor

GRID = np.linspace(1500, 1600, 64)


def notch(centre, nm=GRID, q=150, absorbed=0.0, paths_nm=(0, 0)):
    """Coupled-mode theory for one mode between two ports, each behind a path of air."""
    r = -1 / (1 + absorbed - 2j * q * (centre / nm - 1))
    passage = np.exp(2j * np.pi * np.array(paths_nm) / nm[:, None])
    s = np.moveaxis(np.array([[r, 1 + r], [1 + r, r]]), -1, 0)
    return passage[:, :, None] * s * passage[:, None]


def notches(centres=None, powers=False, **keywords):
    centres = np.linspace(1525, 1575, 14) if centres is None else centres
    s = [
        abs(notch(each, **keywords)) ** 2 if powers else notch(each, **keywords) for each in centres
    ]
    return Dataset.of({"centre": centres}, [GRID] * len(s), s, powers=powers)


def untrained(seed, pixels=0, periodic=True, **options):
    """With weights far from those that training begins with."""
    maps = np.random.default_rng(seed).random((14, pixels, pixels))
    data = notches()
    domain = data.description.domain.model_copy(
        update={"lattice": "rectangular" if periodic else "none"}
    )
    data = replace(
        data,
        maps=torch.tensor(maps).float(),
        description=data.description.model_copy(update={"domain": domain}),
    )
    torch.manual_seed(seed)
    network = new_network(domain, Options(modes=4, width=8, depth=1, **options).architecture(data))
    for weight in network.requires_grad_(False).parameters():
        weight += 0.1 * torch.randn_like(weight)
    return network, network(data.parameters, data.maps).double(), data.omega


KINDS = [
    {"head": "hamiltonian"},
    {"head": "hamiltonian", "symmetry": ["mirror-z"]},
    {"head": "poles"},
    {"pixels": 27},
    {"pixels": 16, "periodic": False},
    {"pixels": 27, "head": "poles"},
]


@pytest.mark.parametrize(("kind", "lossy"), list(itertools.product(KINDS, [False, True])), ids=str)
def test_any_weights_give_a_passive_s_with_decaying_modes(kind, lossy):
    network, form, omega = untrained(0, lossy=lossy, delays=True, **kind)
    s = network.scattering(form, omega)
    gains = torch.linalg.svdvals(s)
    assert gains.max() < 1 + 1e-5
    assert (gains.min() < 0.99) == lossy
    assert ((s - s.mT).abs().max() < 1e-5) == (kind.get("head") != "poles")
    assert (network.modes(form).poles.imag < 0).all()


@pytest.mark.parametrize("head", ["hamiltonian", "poles"])
def test_the_listed_modes_are_the_poles_of_s_with_loss_and_delays(head):
    network, form, _ = untrained(1, head=head, lossy=True, delays=True)
    poles = network.modes(form).poles
    near, nearer = (network.scattering(form, poles + by).abs().amax((2, 3)) for by in (1e-7, 1e-8))
    assert (nearer / near).numpy() == pytest.approx(10, rel=0.02)


@given(st.floats(30, 3000), st.floats(1510, 1590))
def test_one_independent_pole_is_coupled_mode_theory(q, centre):
    amplitude = (1 / centre / (4 * q)) ** 0.5 * 1e3**0.5
    through = 1e9 * tensor([[1, 1], [1, 1]])  # the K₀ of S = [[0, 1], [1, 0]]
    form = IndependentPoles(tensor([1e3 / centre]), tensor([[amplitude] * 2]) + 0j, through)
    s = form.scattering(tensor(1e3 / GRID))
    assert s.numpy() == pytest.approx(notch(centre, q=q), abs=1e-4)
    assert_physical(s, 1e-4)


def test_the_ports_delays_are_read_from_the_data():
    data = notches(q=3000, paths_nm=(9000, 9000))
    found = typical_delays(data).sum() * data.description.domain.unit_nm
    assert found == pytest.approx(18000, rel=0.02)


@pytest.mark.parametrize(("noise", "tolerance"), [(0, 1e-3), (0.03, 0.1)])
def test_a_rational_fit_finds_the_pole_and_none_in_the_noise(noise, tolerance):
    data, random = notches([1540]), torch.Generator().manual_seed(0)
    shaken = noise * torch.randn(data.scattering.shape, dtype=torch.cdouble, generator=random)
    (pole,) = fitted_poles(replace(data, scattering=data.scattering + shaken), 0)
    assert 2 * np.pi * 1500 / pole.real == pytest.approx(1540, abs=5 * tolerance)
    assert -pole.real / (2 * pole.imag) == pytest.approx(150, rel=tolerance)


@pytest.mark.parametrize(
    ("physics", "options"),
    [
        ({"absorbed": 0.5, "paths_nm": (6000, 11000)}, {}),
        ({"paths_nm": (3000, 3000)}, {"head": "poles", "symmetry": ["mirror-z"]}),
        ({"powers": True}, {}),
    ],
    ids=["loss and delays", "independent poles", "powers"],
)
def test_training_finds_the_line(physics, options):
    data = notches(**physics)
    train(data, data, Options(steps=400, width=16, modes=4, **options)).save("model")
    answer = Model.load("model").predict({"centre": 1551}, GRID)
    true = notches([1551], **physics).scattering[0].flip(0).numpy()
    predicted = abs(answer.scattering) ** 2 if "powers" in physics else answer.scattering
    assert np.mean(abs(predicted - true) ** 2) < 1e-3
    nearest = abs(answer.wavelength_nm - 1551).argmin()
    assert answer.wavelength_nm[nearest] == pytest.approx(1551, abs=0.3)
    assert answer.q[nearest] == pytest.approx(150 / (1 + physics.get("absorbed", 0)), rel=0.1)


def test_data_that_contradict_the_options_are_named():
    with pytest.raises(ValueError, match=r"sample \d+ lacks the symmetry"):
        Options(symmetry=["mirror-z"]).architecture(notches(paths_nm=(0, 400)))
    one_way = notches()
    one_way.scattering[3, :, 0, 1] = 0
    with pytest.raises(ValueError, match="sample 4 is not reciprocal"):
        Options().architecture(one_way)


def test_training_stops_when_the_validation_error_rises_and_keeps_the_best_weights(monkeypatch):
    data, seen = notches(), []

    def least_at_the_third_look(network, _):
        seen.append(network.head.bias.detach().float())
        return tensor([1 + abs((len(seen) - 1) // 2 - 2)])

    monkeypatch.setattr(training, "squared_errors", least_at_the_third_look)
    model = train(data, data, Options(steps=80, width=8, modes=4), validation=data[:3])
    assert "64 steps of 80" in model.card.trained_on
    assert torch.equal(model.network.head.bias.float(), seen[4])
    assert not torch.equal(seen[4], seen[-1])


def test_the_error_estimate_follows_the_true_error():
    model = Model.load(PRETRAINED / "silicon-on-oxide-freeform")
    data = make_dataset(None, SILICON_ON_OXIDE, 16, 221, 99, Executor(1), on_axis=60)
    true = squared_errors(model.network, data)[:, :60]
    estimated = model(data.parameters, data.maps).error(data.omega)[:, :60]
    assert scipy.stats.spearmanr(estimated.flatten(), true.flatten()).statistic > 0.7
    assert (true < 4 * estimated).double().mean() > 0.85


def test_the_package_works_without_the_rest():
    code = """
import sys
sys.modules["inverse_design"] = None
import numpy as np
from surrogate import Dataset, Options, train
data = Dataset.of({"a": [1, 2]}, [np.arange(500, 520)] * 2, np.full((2, 20, 1, 1), 1j))
print(train(data, data, Options(steps=2)).predict({"a": 1.5}, [510]).scattering.shape)
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "(1, 1, 1)\n"
