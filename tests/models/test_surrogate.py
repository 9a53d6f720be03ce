"""The expansion, training, and the stored formats."""

import itertools
import json
import shutil
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from inverse_design.geometry.motif import Motif
from inverse_design.geometry.shapes import Circle
from inverse_design.models.data import make_dataset, network_map, random_pattern
from inverse_design.runtime.devices import computing
from inverse_design.runtime.executor import Executor
from surrogate.dataset import Dataset
from surrogate.domain import Domain, OutsideDomainError
from surrogate.expansion import Expansion
from surrogate.model import Model, shipped_models
from surrogate.options import Options
from surrogate.storage import DamagedFileError
from surrogate.training import train
from tests.support import CIRCLE_MODEL, assert_physical, tensor

SHIPPED = list(shipped_models().values())
NITRIDE = Domain(
    family="circle",
    parameters={
        "radius": (0.1, 0.35),
        "thickness": (0.38, 0.38),
        "material": (2, 2),
        "substrate": (1.45, 1.45),
        "superstrate": (1, 1),
    },
    omega=(3.7, 4.2),
)
OMEGA = torch.linspace(-2, 2, 9, dtype=torch.float64)


def random_expansion(seed, modes=5, ports=4):
    generator = torch.Generator().manual_seed(seed)
    matrix = torch.randn(2 * [modes + ports], generator=generator).double()
    matrix = (matrix + matrix.T) / 2
    return Expansion(matrix[:modes, :modes], 0.4 * matrix[:modes, modes:], matrix[modes:, modes:])


@given(st.integers(0, 10**6))
def test_any_expansion_is_the_published_formula_with_decaying_modes(seed):
    expansion = random_expansion(seed)
    modes, direct = expansion.modes(), expansion.direct
    d, poles = modes.amplitudes.T, modes.poles
    overlap = d.mH @ d / (1j * (poles - poles.conj()[:, None]))
    resonant = (d / (1j * (OMEGA[:, None, None] - poles))) @ torch.linalg.solve(overlap, d.mH)
    assert (expansion.scattering(OMEGA) - direct - resonant @ direct).abs().max() < 1e-8
    assert_physical(expansion.scattering(OMEGA), 1e-9)
    assert (poles.imag < 0).all()


def test_gradients_hold_where_the_hamiltonian_is_degenerate():
    base, direction = random_expansion(0), random_expansion(1).hamiltonian

    def figures(step):
        hamiltonian = torch.diag(tensor([0.3, 0.3, 0.3, -1.2, 1.1])) + step * direction
        expansion = Expansion(hamiltonian, base.coupling + step, base.background)
        modes = expansion.modes()
        order, power = modes.poles.real.argsort(), modes.amplitudes.abs() ** 2
        shares = (power[:, 0] / power.sum(1))[order]
        values = torch.cat(
            [expansion.scattering(OMEGA + step).flatten(), modes.poles[order], shares]
        )
        return torch.view_as_real(values)

    assert torch.autograd.gradcheck(figures, tensor(0.0).requires_grad_(), fast_mode=True)


@pytest.mark.parametrize("folder", [*SHIPPED, CIRCLE_MODEL], ids=lambda folder: folder.name)
def test_trained_models_are_physical_all_over_their_domain_and_refuse_the_rest(folder):
    model = Model.load(folder)
    low, high = tensor(list(model.card.domain.parameters.values())).T
    cube = torch.rand(20, len(low), generator=torch.Generator().manual_seed(0)).double()
    inside = torch.lerp(low, high, cube)
    omega = torch.linspace(*model.card.domain.omega, 15, dtype=torch.float64).expand(20, -1)
    maps = torch.stack([network_map(random_pattern(seed)[0]) for seed in range(20)])
    expansion = model(inside, maps).expansion.double()
    assert_physical(model.network.scattering(expansion, omega), 1e-8)
    assert (expansion.modes().poles.imag < 0).all()
    with pytest.raises(OutsideDomainError, match="omega"):
        model(inside, maps).scattering(1.01 * omega)
    with pytest.raises(OutsideDomainError, match="substrate"):
        model(inside + 0.4 * tensor([name == "substrate" for name in model.card.domain.parameters]))


@pytest.fixture(scope="module")
def data():
    return make_dataset(Motif((Circle(),)), NITRIDE, 50, 45, seed=0, executor=Executor(1))


@pytest.mark.parametrize("seed", range(4))
def test_training_finds_the_poles_on_every_seed(data, seed):
    with computing():
        errors = train(data[10:], data[:10], Options(steps=400, width=32, seed=seed)).card.errors
    assert errors.median_frequency < 5e-4
    assert errors.median_q < 0.05
    assert errors.scattering_mse < 5e-3


def test_training_that_is_interrupted_goes_on_to_the_same_weights(data):
    def trained(stop_after=None, seed=0, **keywords):
        steps = itertools.count(1)

        def advance():
            if next(steps) == stop_after:
                raise KeyboardInterrupt

        with computing():
            options = Options(steps=520, width=8, seed=seed)
            model = train(data, data, options, validation=data[:5], advance=advance, **keywords)
        return model.network.state_dict()

    with pytest.raises(KeyboardInterrupt):
        trained(510, checkpoint=Path("checkpoint"))
    resumed, unbroken = trained(checkpoint=Path("checkpoint"), seed=1), trained()
    assert all(torch.equal(resumed[name], unbroken[name]) for name in unbroken)


def test_data_do_not_depend_on_the_number_of_workers():
    one, two = (make_dataset(Motif((Circle(),)), NITRIDE, 6, 45, 0, Executor(n)) for n in (1, 2))
    assert torch.equal(one.scattering, two.scattering)
    assert torch.equal(one.poles, two.poles)


def test_data_sets_and_models_come_back_from_their_files(data):
    data.save(Path("data.safetensors"))
    again = Dataset.load(Path("data.safetensors"))
    assert again.description == data.description
    assert torch.equal(again.scattering, data.scattering)

    model = train(again, again, Options(steps=3, width=8))
    model.save(Path("model"))
    loaded = Model.load(Path("model"))
    assert loaded.card == model.card
    assert torch.equal(loaded(data.parameters).modes().poles, model(data.parameters).modes().poles)


def test_a_shipped_model_loads_by_name_unless_a_folder_has_that_name():
    name = "silicon-on-oxide-freeform"
    assert Model.load(name).card.domain.family == "freeform"
    shutil.copytree(CIRCLE_MODEL, name)
    assert Model.load(name).card.domain.family == "circle"
    with pytest.raises(DamagedFileError, match=f"silicon: no model's folder.*{name}"):
        Model.load("silicon")


def test_newer_and_damaged_files_are_refused_by_name():
    folder = Path(shutil.copytree(SHIPPED[0], "model"))
    (folder / "weights.safetensors").write_bytes(b"cut short")
    with pytest.raises(DamagedFileError, match="weights"):
        Model.load(folder)
    with pytest.raises(DamagedFileError, match="data set"):
        Dataset.load(folder / "weights.safetensors")
    (folder / "card.json").write_text(json.dumps({"format": 3}))
    with pytest.raises(DamagedFileError, match="format 3"):
        Model.load(folder)
