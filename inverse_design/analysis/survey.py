"""One pattern under all the light that a problem asks about, solved until every verdict is sure.

Each direction has its own truncations. A ray that only a curve needs starts with three, and keeps
nothing but its spectrum. The work then goes to the largest error of whatever beam is in doubt.
"""

import math
from collections.abc import Callable, Iterator

import torch

from inverse_design.analysis.beams import BeamSpectrum, Fan, Source
from inverse_design.analysis.convergence import CONVERGED, MARGIN, Convergence, converging, rms
from inverse_design.analysis.problem import Problem, hull, with_target_lines, within_reach
from inverse_design.analysis.spectra import even_grid
from inverse_design.analysis.truncation import Rays, every_power
from inverse_design.geometry.structure import Structure
from inverse_design.objectives.curve import CurveTarget
from inverse_design.objectives.target import Wavelengths
from inverse_design.objectives.verdict import Observation, Resonance, Spectrum
from inverse_design.physics.light import Beam, Direction, Light
from inverse_design.physics.scattering import SMatrix

# While that is cheap, the solver goes on until it is this sure: a third of the default tolerances.
_WAVELENGTH_GOAL, _Q_GOAL, _SPECTRUM_GOAL, _BEAM_GOAL = 1.7e-4, 0.017, 0.002, 0.005
# The most rays of one light: where no verdict needs more, in two dimensions, and for lines.
_CHEAP_RAYS, _MOST_RAYS, _MOST_RAYS_ON_LINES = 48, 130, 600
_MOST_BYTES = 4e8  # of the rays' spectra, past which no ray is added
_WORTH_LOWERING = 0.25  # of a beam's largest error
_FAR_OFF = 2.0  # the residual of a miss whose size need not be known any better
_NEARBY = 0.07  # a line so far from its target, relatively, is still named


def solved_band(problem: Problem) -> Wavelengths:
    """The band, every target's whole line, and all that can move onto them."""
    low, high = problem.band.wavelength_nm
    wide = with_target_lines(problem, (low / MARGIN, high * MARGIN))
    return hull([wide, *(_around(problem, each) for each in problem.target.curves)])


def _around(problem: Problem, curve: CurveTarget) -> Wavelengths:
    start, end = curve.span(problem.band.wavelength_nm)
    margin = max(MARGIN, 1 + Fan.of(curve.light, _speed(problem, curve.light)).drift)
    return within_reach(problem, (start / margin, end * margin))


def _speed(problem: Problem, light: Light) -> float:
    """The most by which a line or a threshold moves for each degree of the light, relatively."""
    device, band = problem.device, problem.band.wavelength_nm
    index = max(abs(getattr(device, light.side).axes[0].index_at(each)) for each in band)
    period = max(device.periods[1], device.periods_y[1])
    return index * min(max(period / band[0], 0.5), 2) * math.radians(1)


class Survey:
    """`found` has the last truncations of each direction that has been solved."""

    def __init__(
        self, problem: Problem, structure: Structure, announce: Callable[[int], object] = id
    ) -> None:
        self.problem, self.structure, self._announce = problem, structure, announce
        self.found: dict[Direction, Convergence] = {}
        self.principal, targets = problem.light.principal, problem.target
        lights = (problem.light, *(each.light for each in targets.curves))
        self.fans = {light: Fan.of(light, _speed(problem, light)) for light in lights}
        self.with_lines = list(dict.fromkeys([self.principal, *targets.observed_directions]))
        self._ladders: dict[Direction, Iterator[Convergence]] = {}
        self._spectra: dict[Direction, dict[int, Spectrum]] = {}
        self._rays, self._announced = Rays(structure, targets), 0
        for direction in self.with_lines:
            while not _is_settled(found := self.under(direction)) and found.is_next_cheap:
                if found.failure or not self._climb(direction):
                    break
        self._settle_cone()
        while self._improve():
            pass
        self._ladders.clear()

    @property
    def failure(self) -> str:
        """Why its answers can't be trusted, if they can't."""
        for direction, found in self.found.items():
            if found.failure:
                other = f"for light at {direction.polar_deg:.3g}°, " * (direction != self.principal)
                return other + found.failure
        if (error := self.cone_error) > CONVERGED:
            return f"the mean over the cone has not converged: it is uncertain by {error:.2g} rms"
        return ""

    @property
    def beam(self) -> Beam:
        """The one that is reported."""
        return self.fans[self.problem.light].beam(0)

    @property
    def cone_error(self) -> float:
        """The rms error of the reported beam's quadrature."""
        if not self.problem.light.cone_deg:
            return 0.0
        coarser = self.fans[self.problem.light].coarser_beam(0)
        rays = [*self.beam, *((ray, -weight) for ray, weight in coarser)]
        grid = even_grid(self.problem.band.wavelength_nm)
        matrices = SMatrix.joined([self.under(ray).top.sampled.at(grid) for ray, _ in rays], True)
        weights = torch.tensor([weight for _, weight in rays], dtype=torch.float64)
        return rms(torch.tensordot(weights, every_power(matrices), 1))

    def under(self, direction: Direction) -> Convergence:
        """It is solved when it is first asked for, until it has converged or there is no hope."""
        if direction not in self.found:
            self._ladders[direction] = converging(
                self.structure,
                *self._bands(direction),
                self._tell,
                direction=direction,
                rays=None if direction in self.with_lines else self._rays,
                targets=self.problem.target,
            )
            is_lost = any(each.failure for each in self.found.values())
            while self._climb(direction) and self.found[direction].failure and not is_lost:
                ladder, orders = self.found[direction].ladder, self.found[direction].top.orders
                is_lost = ladder.worth(orders) >= ladder.hope
        return self.found[direction]

    def curves_under(self, ray: Direction) -> list[int]:
        """The places of the curves that need it."""
        curves = enumerate(self.problem.target.curves)
        return [place for place, curve in curves if ray in self.fans[curve.light].directions]

    def observe(self) -> Observation:
        return self._observation(self._measure())

    def _observation(self, measured: list[list[BeamSpectrum]]) -> Observation:
        lines = {each: list(self.under(each).lines.values()) for each in self.with_lines}
        pairs = zip(self.problem.target.curves, measured, strict=True)
        curves = [self.fans[curve.light].spectra(each, curve.full_scale) for curve, each in pairs]
        return Observation(lines, curves, self.failure)

    def _measure(self) -> list[list[BeamSpectrum]]:
        fans = [self.fans[curve.light] for curve in self.problem.target.curves]
        return [
            fan.measure({ray: self._spectrum(ray, place) for ray in fan.directions})
            for place, fan in enumerate(fans)
        ]

    def _spectrum(self, ray: Direction, place: int) -> Spectrum:
        found, curves = self.under(ray), self.problem.target.curves
        if place not in self._spectra[ray]:
            lit = self.curves_under(ray)
            ends = torch.tensor(
                [curves[n].span(found.solved_band) for n in lit], dtype=torch.float64
            )
            probes = {curves[n].probe for n in lit}
            known = {probe: found.scattering(ends.flatten(), probe) for probe in probes}
            self._spectra[ray] = {n: known[curves[n].probe].spectrum(curves[n]) for n in lit}
        return self._spectra[ray][place]

    def _improve(self) -> bool:
        """Takes one step for each target that needs it, and says whether there was any."""
        targets, band = self.problem.target, self.problem.band.wavelength_nm
        observation = self._observation(measured := self._measure())
        if observation.failure:
            return False
        own, hoped = (
            targets.verdicts(e, band) for e in (observation, observation.taken_as_exact())
        )
        pairs = zip(own, hoped, strict=True)
        in_doubt = {id(each.wanted): each.wanted for each, hope in pairs if hope.met > each.met}
        rays = [
            each.directions()[0] for each in in_doubt.values() if not isinstance(each, CurveTarget)
        ]
        far_off = {id(each.wanted) for each in hoped if each.residual > _FAR_OFF}
        before = dict(self.fans)
        for curve, beams, spectra in zip(targets.curves, measured, observation.curves, strict=True):
            if id(curve) in far_off:
                continue
            fan, is_needed = before[curve.light], id(curve) in in_doubt
            verdicts = [curve.verdict(each, band) for each in spectra]
            ranks = list(map(curve.severity, verdicts))
            missed = [n for n, each in enumerate(verdicts) if not each.met]
            for place in missed if is_needed else [ranks.index(max(ranks))]:
                errors = beams[place].largest(*curve.span(band))
                goal = _WORTH_LOWERING * max(errors.values())
                scale = beams[place].values.max() if curve.probe else curve.full_scale
                goal = goal if is_needed else max(goal, _BEAM_GOAL * scale)
                large = sorted((e for e in errors if errors[e] >= goal), key=lambda e: -errors[e])
                for source in large:
                    if source is not Source.TRUNCATION:
                        if self._refine(fan, source, place, is_needed):
                            break
                    elif higher := self._climbable(fan.beam(place), is_needed):
                        rays += higher
                        break
        rays = [ray for ray in dict.fromkeys(rays) if ray in self._ladders]
        for ray in rays:
            self._climb(ray)
        return bool(rays) or self.fans != before

    def _settle_cone(self) -> None:
        light = self.problem.light
        while (error := self.cone_error) > _BEAM_GOAL:
            if not self._refine(self.fans[light], Source.CONE, 0, error > CONVERGED):
                break

    def _refine(self, known: Fan, source: Source, place: int, is_needed: bool) -> bool:
        """Makes a fan finer than it was `known`, unless that has been done or is past a limit."""
        fan, most = self.fans[known.light], _CHEAP_RAYS
        if is_needed:
            most = _MOST_RAYS_ON_LINES if self.structure.lattice.lines else _MOST_RAYS
        if source is Source.CONE:
            finer = fan if fan.fineness > known.fineness else fan.with_finer_cone()
        else:
            finer = fan.with_angles(known.angles_near(place))
        held = sum(step.sampled.bytes for each in self.found.values() for step in each.truncations)
        if not finer or len(finer.directions) > most or held > _MOST_BYTES:
            return False
        self.fans[known.light] = finer
        return finer != known

    def _climbable(self, beam: Beam, is_needed: bool) -> list[Direction]:
        is_cheap = len(beam) == 1 and self.found[beam[0][0]].is_next_cheap
        return [ray for ray, _ in beam if ray in self._ladders and (is_needed or is_cheap)]

    def _climb(self, direction: Direction) -> bool:
        """To the next truncation, if there is one."""
        if found := next(self._ladders.get(direction, iter(())), None):
            self.found[direction], self._spectra[direction] = found, {}
        else:
            self._ladders.pop(direction, None)
        return bool(found)

    def _tell(self, orders: int) -> None:
        """Each number of plane waves is announced once, however many rays take it."""
        if orders > self._announced:
            self._announced = orders
            self._announce(orders)

    def _bands(self, direction: Direction) -> tuple[Wavelengths, Wavelengths]:
        """That in which it must converge, and that which is solved."""
        problem, wide = self.problem, solved_band(self.problem)
        band, curves = problem.band.wavelength_nm, problem.target.curves
        if direction.fixed_nm:  # far from its wavelength, such light does not even propagate
            own = [each for each in problem.target.all if direction in each.directions()]
            low, high = hull([each.extent(band, _NEARBY) for each in own])
            return (near := (max(low, wide[0]), min(high, wide[1]))), near
        if direction in self.with_lines or problem.light.cone_deg:
            return band, wide
        return hull([each.span(band) for each in curves]), hull(
            [_around(problem, e) for e in curves]
        )


def _is_settled(found: Convergence) -> bool:
    low, high = found.band
    lines = (line for line in found.lines.values() if low <= line.wavelength_nm <= high)
    return found.truncation_error <= _SPECTRUM_GOAL and all(map(_is_known, lines))


def _is_known(line: Resonance) -> bool:
    return (
        line.wavelength_uncertainty_nm <= _WAVELENGTH_GOAL * line.wavelength_nm
        and line.q_uncertainty <= _Q_GOAL
    )
