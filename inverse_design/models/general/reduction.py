"""The small operator as a quasinormal-mode expansion.

The operator is inverted at the window's middle, and what changes with the frequency, or is lost, is
projected on a block Krylov space. The answer of the exact rows to their own currents is then

    K(δ) = K₀ + L (1/δ − T)⁻¹ R

Without loss, T is Hermitian and L = Rᴴ: this is the reactance of the Hamiltonian T⁻¹, with its
couplings and its background. The rest of those rows' admittance, ΔY(δ), opens the ports:

    u = (I + K ΔY)⁻¹ K j          S = direct − 2i gain u gain

The poles are the detunings 1/z at which z is an eigenvalue of T − R ΔY (I + K₀ ΔY)⁻¹ L. As T is a
part of the whole inverse, the projection makes no false pole in the window. K is stationary in the
fields, so gradients hold them fixed, and never pass through the inverse.
"""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from inverse_design.models.general.operator import Factorisation, Operator, gram
from inverse_design.models.general.plan import Plan
from inverse_design.models.general.stack import Stack, cartesian
from inverse_design.physics.light import SIDES
from inverse_design.physics.scattering import SMatrix
from surrogate.correction import Corrector
from surrogate.expansion import reactance

_ENTRIES_AT_ONCE = 2**19  # more would not stay in a CPU's cache
_RIDGE = 1e-4  # a field of the space has an inertia above ω², unless it is padding
_SIGNATURE_ORDERS = 6
LEAST_DECAY = 1e-12
_BLUR = 1e-3  # the relative shift of frequency against which the error is estimated


@dataclass(frozen=True)
class Reduced:
    """Matrices are (designs, sectors, rows, columns)."""

    stack: Stack
    plan: Plan
    background: Tensor  # K₀
    left: Tensor
    inverse: Tensor  # T
    right: Tensor
    faces: Tensor  # the lowest orders of each field, by which a mode is known
    drift: Tensor  # the share of the inertia that comes from a wave vector which follows ω
    line: Tensor  # the part of the exact rows' admittance that is in T, as in `_rest`
    doubt: Tensor  # (designs, 2): see `Correction`

    @staticmethod
    def of(stack: Stack, plan: Plan, network: Corrector) -> "Reduced":
        sectors, _, count = plan.waves.exists.shape
        parts = _parts(stack.omega, sectors * sum(plan.degrees) * (2 * count) ** 2)
        reduced = [_reduce(Operator(stack[rows], plan, network)) for rows in parts]
        return Reduced(stack, plan, *map(torch.cat, zip(*reduced, strict=True)))

    def scattering(self, omega: Tensor) -> SMatrix:
        """For real or complex `omega`, as (designs, frequencies)."""
        detuning = (omega / self.stack.omega[:, None]) ** 2 - 1
        inlets = self.plan.unfolding[:, : 4 // len(self.plan.unfolding), :4]
        fields = self._fields(detuning, inlets.shape[1])
        wiring = self.plan.unfolding[:, :, None, :, None] * inlets[:, None, :, None]
        values = fields.movedim(1, 2).flatten(2) @ wiring.flatten(3).flatten(0, 2)

        gain, direct, wavevectors = self.outlets(detuning)
        values = blockwise(gain, values.unflatten(2, (-1, 4)))
        values = blockwise(gain[:, :, :2], values.mT).mT
        ports = torch.eye(direct.shape[2], 2)[:, None, :, None]
        values = (direct[..., None, :] * ports).flatten(4).flatten(2, 3) - 2j * values
        x, y = wavevectors.detach().real.expand(*omega.shape, -1, -1).unbind(-1)
        return SMatrix(values, self.plan.ports, azimuths=y.atan2(x).repeat_interleave(2, -1))

    def error(self, omega: Tensor) -> Tensor:
        """The expected mean squared error of S between the zero orders. It grows where a small
        shift of the lines would change S."""
        with torch.no_grad():
            both = torch.cat([omega + 0j, omega * (1 + 1j * _BLUR)], 1)
            here, blurred = self.scattering(both).values.chunk(2, 1)
            change = (here - blurred)[..., :4, :].abs().square().mean((-2, -1))
        return (self.doubt[:, :1] * change + self.doubt[:, 1:]).clamp(max=0.5)

    def _fields(self, detuning: Tensor, inlets: int) -> Tensor:
        """u, for a current on each of the first rows."""
        place, rest = 1 / (detuning + LEAST_DECAY)[:, None], self._rest(detuning)
        entries, found = 4 * rest.shape[1] * rest.shape[3] ** 2, []  # two complex matrices

        def solved(answer: Tensor, rest: Tensor) -> Tensor:
            system = self._system(answer := answer.to(rest), rest)
            return torch.linalg.solve_ex(system, answer[..., :inlets]).result

        for rows in _parts(detuning, entries * detuning.shape[1]):
            parts = self.inverse[rows], self.left[rows], self.right[rows], place[rows]
            answer = self.background[rows, :, None] - reactance(*parts, not self.plan.absorbs)
            columns = _parts(detuning[0], entries)
            found.append(torch.cat([solved(answer[:, :, e], rest[rows, :, e]) for e in columns], 2))
        return torch.cat(found)

    def _system(self, answer: Tensor, rest: Tensor) -> Tensor:
        """I + K ΔY."""
        system = self.times_rest(answer, rest)
        system.diagonal(dim1=-2, dim2=-1).add_(1)
        return system

    def opened(self, rest: Tensor) -> tuple[Tensor, Tensor]:
        """T with the ports opened by an `own_rest`, and the way from one of its vectors to the
        exact rows."""
        background, left, inverse, right = (
            each[:, :, None].to(rest)
            for each in (self.background, self.left, self.inverse, self.right)
        )
        system = self._system(background, rest)
        outward = torch.linalg.solve_ex(system, left.expand(*system.shape[:-1], -1)).result
        return inverse - self.times_rest(right, rest) @ outward, outward

    def own_rest(self, detuning: Tensor, k_at: Tensor | None = None) -> Tensor:
        """`_rest`, for each sector at its own detunings. The wave vector may be that at others."""
        rest = self._rest(detuning.flatten(1), None if k_at is None else k_at.flatten(1))
        return rest.unflatten(2, detuning.shape[1:]).diagonal(dim1=1, dim2=2).movedim(-1, 1)

    def _rest(self, detuning: Tensor, k_at: Tensor | None = None) -> Tensor:
        """ΔY, as (designs, sectors, frequencies, rows, 2): each row's diagonal entry, and that
        which joins it to the other axis of its order."""
        rows, stack = self.plan.exact, self.stack
        orders = self.plan.waves.orders[rows.order.flatten()]
        wavevectors = stack.wavevectors(orders, detuning if k_at is None else k_at)
        passage = stack.passage(self.plan.core, rows.face.flatten(), wavevectors, detuning)
        te, tm = passage.admittance.unbind(-1)
        x, y = wavevectors.unbind(-1)
        own = torch.where(rows.axis.flatten() == 0, x, y)
        along = torch.stack([own * own, x * y], -1) / (x * x + y * y + 1e-18)[..., None]
        rest = (tm - te)[..., None] * along + te[..., None] * torch.tensor([1, 0])
        rest = rest - self.line[:, None, 0] + detuning[..., None, None] * self.line[:, None, 1]
        return rest.unflatten(2, rows.face.shape).movedim(2, 1) * rows.exists[:, None, :, None]

    def times_rest(self, matrices: Tensor, rest: Tensor) -> Tensor:
        product = matrices * rest[..., None, :, 0]
        if self._partners is None:
            return product
        others = matrices.gather(-1, self._partners[:, None, None].expand_as(matrices))
        return product.addcmul_(others, rest[..., None, :, 1])

    @cached_property
    def _partners(self) -> Tensor | None:
        """The row of the other axis, unless every exact order lies along an axis."""
        rows = self.plan.exact
        along = self.plan.waves.orders[rows.order][rows.exists].bool() | self.stack.k.any(0)
        if not along.all(-1).any():
            return None
        wave = 2 * (2 * rows.order + rows.face)
        return ((wave + 1 - rows.axis)[..., None] == (wave + rows.axis)[:, None]).byte().argmax(-1)

    def outlets(self, detuning: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The gain and the direct S of each wave among the ports, and its wave vector."""
        waves = self.plan.ports[::2]
        wavevectors = self.stack.wavevectors(torch.tensor([e.order for e in waves]), detuning)
        face = torch.tensor([SIDES.index(each.side) for each in waves])
        _, gain, direct = self.stack.passage(self.plan.core, face, wavevectors, detuning)
        return cartesian(gain, wavevectors), cartesian(direct, wavevectors), wavevectors


def _parts(values: Tensor, entries: int) -> list[slice]:
    """The designs or frequencies that are taken together, if each needs so many entries."""
    size = max(1, _ENTRIES_AT_ONCE * (1 if values.is_cpu else 1024) // entries)
    return [slice(start, start + size) for start in range(0, len(values), size)]


def _reduce(operator: Operator) -> tuple[Tensor, ...]:
    plan, stack, count = operator.plan, operator.stack, operator.count
    face, axis, order, exists = plan.loads
    currents = torch.nn.functional.one_hot((2 * face + axis) * count + order, 4 * count)
    currents = (currents * exists[..., None]).unflatten(2, (2, -1)).movedim(2, 1).to(operator.dtype)
    currents = operator.face_loads(currents.expand(len(stack), -1, -1, -1, -1))
    space, load, answers = _krylov(operator, currents)
    if operator.is_differentiable:
        space, answers = operator.held(space), operator.held(answers)
        load = operator.inertia(space)
    size, exact = space.shape[3], plan.exact.face.shape[1]
    inverse = _hermitian(gram(torch.cat([load, currents[..., :exact, :]], 3), answers))
    if operator.is_differentiable:
        inverse = 2 * inverse - _hermitian(operator.energy(answers))
    background, inertia = inverse[..., size:, size:], _hermitian(gram(load, space))
    one = torch.eye(inertia.shape[-1], dtype=inertia.dtype)
    root = whole = torch.linalg.cholesky_ex(inertia + _RIDGE * one).L
    drift, turned = torch.zeros_like(inertia), one.expand_as(inertia)

    def whitened(matrix: Tensor, root: Tensor) -> Tensor:
        half = torch.linalg.solve_triangular(root, _hermitian(matrix), upper=False)
        return torch.linalg.solve_triangular(root, half.mH, upper=False)

    if stack.follows:
        drift = operator.drift(space)
        whole = root @ (turned := _positive_root(one + whitened(drift, root)))
        drift = whitened(drift, whole)
    basis = torch.linalg.solve_triangular(root.mH, turned, upper=True)
    right = basis.mH @ inverse[..., :size, size:]
    inverse = _hermitian(basis.mH @ inverse[..., :size, :size] @ basis)
    left = right.mH
    if plan.absorbs:  # the loss grows as 1 + δ, and its part at δ = 0 joins the background
        loss = 1j * whitened(operator.loss(space), whole)
        background, left, inverse, right = (e + 0j for e in (background, left, inverse, right))
        echo = torch.linalg.inv_ex(one - inverse @ loss).inverse
        right, inverse = echo @ right, echo @ inverse
        background = background + left @ loss @ right
        left, inverse = left @ (one + loss @ inverse) @ (one + loss), inverse @ (one + loss)

    low = operator.on_faces(space).unflatten(-1, (2, -1))[..., :_SIGNATURE_ORDERS].detach()
    faces = basis.mT @ low.movedim(2, 3).flatten(3).conj().to(basis)
    face, axis, order = (each.flatten() for each in plan.exact[:3])
    line = torch.stack([operator.value, operator.slope], 1)[:, :, face, order, axis]
    line = line.take_along_dim(torch.stack([axis, 1 - axis], 1)[None, None], -1)
    doubt = torch.stack([e.doubt for e in operator.masses if e.doubt is not None]).sum(0)
    return background, left, inverse, right, faces, drift, line, doubt


@torch.no_grad()
def _krylov(operator: Operator, currents: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Orthonormal fields, their inertia, and the answers to that and to the exact rows."""
    factorisation, plan = Factorisation(operator), operator.plan
    fields, loads, answers = list[Tensor](), [], [factorisation.solve(currents)]
    for _ in range(plan.blocks):
        fields.append(_orthonormal(answers[-1], fields))
        loads.append(operator.inertia(fields[-1]))
        answers.append(factorisation.solve(loads[-1]))
    answers = [*answers[1:], answers[0][..., : plan.exact.face.shape[1], :]]
    return torch.cat(fields, 3), torch.cat(loads, 3), torch.cat(answers, 3)


def _orthonormal(block: Tensor, known: list[Tensor]) -> Tensor:
    """Nearly so: what the known fields already hold shrinks to nothing."""
    for other in known[::-1]:
        block = block - gram(block, other)[:, :, None] @ other
    products, one = gram(block, block), torch.eye(block.shape[3], dtype=block.dtype)
    ridge = 1e-10 * products.abs().amax((-2, -1), keepdim=True) + 1e-20
    root = torch.linalg.cholesky_ex(products + ridge * one).L
    return torch.linalg.solve_triangular(root, one, upper=False)[:, :, None] @ block


def _positive_root(matrix: Tensor) -> Tensor:
    """Cholesky's factor. A field of high orders may gain stiffness from the wave vector faster than
    inertia from the frequency. It lies far from any resonance, and is given a little inertia."""
    least = 0.02 * torch.eye(matrix.shape[-1])
    if (failed := torch.linalg.cholesky_ex(matrix.detach() - least).info > 0).any():
        values, vectors = torch.linalg.eigh(matrix.detach()[failed].nan_to_num(0, 0, 0))
        lack = (vectors * (least[0, 0] - values).relu()[:, None]) @ vectors.mH
        matrix = matrix.index_put((failed,), lack, accumulate=True)
    return torch.linalg.cholesky_ex(matrix).L


def _hermitian(matrix: Tensor) -> Tensor:
    return (matrix + matrix.mH) / 2


def blockwise(blocks: Tensor, values: Tensor) -> Tensor:
    """Each wave's block (..., waves, 2, 2) on its two rows of `values`."""
    x, y = values.unflatten(-2, (-1, 2, 1)).unbind(-3)
    return (blocks[..., :1] * x + blocks[..., 1:] * y).flatten(-3, -2)
