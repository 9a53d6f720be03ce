"""The solver's Galerkin operator at the middle of a window, for a batch, with its ports closed.

Depth mode m, with the transverse amplitudes e and those of E_z, c, has the energy

    |K × e|² + |k_m e − K c|² − ω² (eᴴ ε_t e + cᴴ ε_z c)

where K = k + G. Fields are conjugated rows, as (designs, sectors, depth modes, count, amplitudes),
with the modes of every layer on one axis. The masses come in single precision. The rest is in
double: a closed layer has resonances of its own, near which single precision loses every digit.
"""

import itertools

import torch
from torch import Tensor

from inverse_design.models.general.masses import Mass, Masses
from inverse_design.models.general.plan import Plan
from inverse_design.models.general.stack import Stack, cartesian
from inverse_design.models.general.waves import joined
from inverse_design.solver.depth import DepthBasis
from surrogate.correction import Corrector

_BOUND = 5.0  # on an order's admittance and its slope, over g + ω: at a threshold they are infinite
_INVERTED_WHOLE = 60  # rows


class Operator:
    def __init__(self, stack: Stack, plan: Plan, network: Corrector) -> None:
        self.stack, self.plan, self.count = stack, plan, len(plan.waves.orders)
        self.dtype = torch.promote_types(plan.waves.dtype, torch.float64)
        self.masses = [Masses.of(stack, at, plan, network).to(self.dtype) for at in plan.core]
        self.inertia_of_vacuum = (stack.omega**2).view(-1, 1, 1, 1)
        self.sizes = [degree + 1 for degree in plan.degrees]

        depth = DepthBasis(plan.degrees, [1.0] * len(plan.core), [])
        heights = zip((stack.layers[at].thickness for at in plan.core), self.sizes, strict=True)
        self._heights = torch.cat([h[:, None].expand(-1, size) for h, size in heights], 1)[:, None]
        self.k = (depth.k.T / self._heights)[..., None, None]
        self.faces = (depth.faces / self._heights[:, None].sqrt()).to(self.dtype)
        self._outer = self.faces[:, :, :: len(depth.faces) - 1]

        self._surroundings()
        top, bottom = _dense(self.value, self.dtype).unbind(2)
        self.terms = [top, *(torch.zeros_like(top) for _ in plan.core[1:]), bottom]  # on the faces
        for (place, masses), side in itertools.product(enumerate(self.masses), (0, 1)):
            if masses.sheets is not None:
                sheet = self.inertia_of_vacuum * masses.sheets[:, side]
                self.terms[place + side] = self.terms[place + side] - sheet

    def _surroundings(self) -> None:
        """The admittance as `value` − δ `slope`, each as (designs, faces, orders, 2, 2)."""
        stack, orders = self.stack, self.plan.waves.orders
        detuning = stack.spread * torch.tensor([[0.0, -1.0, 1.0]], dtype=torch.float64)
        wavevectors = stack.wavevectors(orders.repeat(2, 1), detuning)
        face = torch.arange(2).repeat_interleave(len(orders))
        admittance = stack.passage(self.plan.core, face, wavevectors, detuning).admittance
        middle, is_exact = wavevectors[:, 0], self.plan.is_exact.flatten()[:, None]
        bound = _BOUND * (middle.norm(dim=-1) + stack.omega[:, None]).detach()[..., None]
        values = admittance.real.clamp(-bound[:, None], bound[:, None])
        centre, low, high = values.unbind(1)

        def by_face(values: Tensor) -> Tensor:
            return values.unflatten(1, (2, -1))

        slope = ((low - high) / (2 * stack.spread)).clamp(0 * bound, bound)
        self.value = by_face(cartesian(centre / 2 + (low + high) / 4, middle))
        self.slope = by_face(cartesian(slope, middle))
        self._stored = _dense(self.slope, self.dtype)
        self.along = middle[:, : len(orders)].mT.flatten(1)[:, None, None, None]  # K
        if self.plan.absorbs:
            self._lost = by_face(cartesian((-admittance[:, 0].imag).relu() * ~is_exact, middle))
        if stack.follows:
            _, low, high = cartesian(values, wavevectors).unbind(1)
            turning = by_face((low - high) / (2 * stack.spread)) - self.slope
            self._turning = turning * by_face(~is_exact[None, ..., None])

    @property
    def is_differentiable(self) -> bool:
        parts = self.k, self.along, *self.terms, *(each.whole[0] for each in self.masses)
        return any(each.requires_grad for each in parts)

    def held(self, fields: Tensor) -> Tensor:
        """The same fields, which keep their values on the faces as the thicknesses change."""
        return fields * (self._heights / self._heights.detach()).sqrt()[..., None, None]

    def on_faces(self, fields: Tensor) -> Tensor:
        """The transverse amplitudes on the two faces of the core, in place of the modes."""
        return _mixed(self._outer, fields)[..., : 2 * self.count]

    def face_loads(self, currents: Tensor) -> Tensor:
        """The transpose of `on_faces`."""
        return _mixed(self._outer.mT, torch.nn.functional.pad(currents, (0, self.count)))

    def energy(self, fields: Tensor) -> Tensor:
        """A, between these fields."""
        curl = self._curl(fields, self.along, self.k)
        faces = _mixed(self.faces, fields)[..., : 2 * self.count]
        faces = torch.cat([faces[:, :, :1], faces[:, :, 1::2]], 2)
        terms = torch.stack(torch.broadcast_tensors(*self.terms), 2)
        mass = self._mass(fields, [each.whole for each in self.masses])
        return gram(curl, curl) - gram(mass, fields) + gram(faces @ terms, faces)

    def inertia(self, fields: Tensor) -> Tensor:
        """−dA/dδ at a fixed wave vector, which is positive, on these fields."""
        outside = self.face_loads(self.on_faces(fields) @ self._stored)
        return outside + self._mass(fields, [each.slope for each in self.masses])

    def loss(self, fields: Tensor) -> Tensor:
        """−Im A between these fields, but for the exact orders."""
        mass = self._mass(fields, [each.loss for each in self.masses if each.loss])
        return gram(mass, fields) + self._outside(fields, self._lost)

    def drift(self, fields: Tensor) -> Tensor:
        """What a wave vector that follows the frequency adds to −dA/dδ, between these fields."""
        change = (self.stack.k / 2).repeat_interleave(self.count, 1).view_as(self.along)
        half = gram(self._curl(fields, self.along, self.k), self._curl(fields, change, 0))
        return self._outside(fields, self._turning) - half - half.mH

    def _curl(self, fields: Tensor, along: Tensor, k: Tensor | float) -> Tensor:
        transverse, normal = fields.tensor_split([2 * self.count], -1)
        x, y = (along.roll(self.count, -1) * transverse).chunk(2, -1)
        return torch.cat([y - x, k * transverse - along * normal.tile(2)], -1)

    def _mass(self, fields: Tensor, masses: list[Mass]) -> Tensor:
        parts = []
        for part, (transverse, normal) in zip(fields.split(self.sizes, 2), masses, strict=True):
            e, c = part.flatten(2, 3).tensor_split([2 * self.count], -1)
            parts.append(torch.cat([e @ transverse, c @ normal], -1).view(part.shape))
        return torch.cat(parts, 2) * self.inertia_of_vacuum[..., None]

    def _outside(self, fields: Tensor, blocks: Tensor) -> Tensor:
        faces = self.on_faces(fields)
        return gram(faces @ _dense(blocks, self.dtype), faces)


class Factorisation:
    """Each layer's inside is eliminated, which leaves a block tridiagonal system on the faces."""

    def __init__(self, operator: Operator) -> None:
        self._sizes, terms = operator.sizes, list(operator.terms)
        self._layers = [_Layer(operator, place) for place in range(len(operator.sizes))]
        for (place, layer), side in itertools.product(enumerate(self._layers), (0, 1)):
            terms[place + side] = terms[place + side] + layer.same
        self._inverses, self._carries = [_inverse(terms[-1])], list[Tensor]()
        for layer, term in zip(self._layers[::-1], terms[-2::-1], strict=True):
            self._carries.insert(0, self._inverses[0] @ layer.across)
            self._inverses.insert(0, _inverse(term - layer.across @ self._carries[0]))

    def solve(self, loads: Tensor) -> Tensor:
        layers, parts = self._layers, loads.split(self._sizes, 2)
        free = [layer.free(part) for layer, part in zip(layers, parts, strict=True)]
        held = [e.currents(*e.on_faces(x)) for e, (x, _) in zip(layers, free, strict=True)]
        sides = [held[0][0], *(a[1] + b[0] for a, b in itertools.pairwise(held)), held[-1][1]]
        for place in reversed(range(len(layers))):
            sides[place] = sides[place] - sides[place + 1] @ self._carries[place]
        fields, above = [], sides[0] @ self._inverses[0]
        for place, layer in enumerate(layers):
            below = (sides[place + 1] - above @ layer.across) @ self._inverses[place + 1]
            currents = torch.stack(layer.currents(above, below), 2) - torch.stack(held[place], 2)
            fields.append(layer.driven(*free[place], currents))
            above = below
        return torch.cat(fields, 2)


class _Layer:
    """One layer's inside, eliminated: E_z first, and then each depth mode."""

    def __init__(self, operator: Operator, place: int) -> None:
        (transverse, normal), inertia = operator.masses[place].whole, operator.inertia_of_vacuum
        k, along = operator.k.split(operator.sizes, 2)[place], operator.along[:, 0]
        self._faces = operator.faces[:, :, 2 * place : 2 * place + 2].split(operator.sizes, 3)[
            place
        ]
        self._coupling = k * operator.along
        x, y = along[:, :, 0].chunk(2, -1)
        self._normal = _inverse((x * x + y * y).diag_embed() - inertia * normal)
        curl = torch.stack([y * y, -x * y, -x * y, x * x], 2).unflatten(2, (2, 2))
        own = joined(curl.diag_embed()) - inertia * transverse
        across = torch.eye(own.shape[-1]) - self._normal.tile(2, 2) * (along.mT * along)
        self._modes = _inverse(own[:, :, None].addcmul(across[:, :, None], k**2))
        # The even modes answer the sum of the currents on the faces, and the odd ones the rest.
        top, bottom = self._faces.unbind(2)
        weights = torch.stack([top + bottom, top - bottom], 2) ** 2
        even, odd = self._halves = _inverse(_mixed(weights, self._modes).movedim(2, 0)).unbind()
        self.same, self.across = even + odd, even - odd

    def free(self, loads: Tensor) -> tuple[Tensor, Tensor]:
        """The transverse answer with no current on the faces, and what the loads give E_z."""
        transverse, normal = loads.tensor_split([self.same.shape[-1]], -1)
        normal = self._upright(normal)
        return transverse.addcmul(self._coupling, normal.tile(2)) @ self._modes, normal

    def on_faces(self, transverse: Tensor) -> tuple[Tensor, ...]:
        return _mixed(self._faces, transverse).unbind(2)

    def currents(self, top: Tensor, bottom: Tensor) -> tuple[Tensor, Tensor]:
        """Those on the faces that hold these fields there."""
        even, odd = (top + bottom) @ self._halves[0], (top - bottom) @ self._halves[1]
        return even + odd, even - odd

    def driven(self, transverse: Tensor, normal: Tensor, currents: Tensor) -> Tensor:
        transverse = transverse + _mixed(self._faces.mT, currents) @ self._modes
        x, y = (self._coupling * transverse).chunk(2, -1)
        return torch.cat([transverse, normal + self._upright(x + y)], -1)

    def _upright(self, loads: Tensor) -> Tensor:
        return (loads.flatten(2, 3) @ self._normal).view(loads.shape)


def gram(first: Tensor, second: Tensor) -> Tensor:
    """The inner products of two sets of fields."""
    return (first @ second.mH).sum(2)


def _inverse(matrices: Tensor) -> Tensor:
    """Large ones go by halves, as products are quicker than triangular solves. That costs a few
    digits of the sixteen, since no pivot is taken from the other half."""
    if matrices.shape[-1] <= _INVERTED_WHOLE:
        return torch.linalg.inv_ex(matrices.mT).inverse.mT  # LAPACK's layout is the transposed one
    (a, b), (c, d) = (rows.tensor_split(2, -1) for rows in matrices.tensor_split(2, -2))
    a = _inverse(a)
    right, down = a @ b, c @ a
    d = _inverse(d - c @ right)
    b, c = -right @ d, -d @ down
    return torch.cat([torch.cat([a - b @ down, b], -1), torch.cat([c, d], -1)], -2)


def _mixed(weights: Tensor, fields: Tensor) -> Tensor:
    """Sums over the third axis."""
    return (weights @ fields.flatten(3)).unflatten(3, fields.shape[3:])


def _dense(blocks: Tensor, dtype: torch.dtype) -> Tensor:
    """From (designs, faces, orders, 2, 2) to a matrix for every sector and face."""
    return joined(blocks.to(dtype).movedim(2, -1).diag_embed())[:, None]
