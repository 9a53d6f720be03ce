from dataclasses import replace

import pytest

from inverse_design.objectives.resonance import ResonanceTarget
from inverse_design.objectives.verdict import Observation, Resonance

LINE = Resonance(1550.0, 200.0, 1.0, 0.5, 0.9, 0.1, 0.01, 0.0, 0.0)


def target(**keys):
    return ResonanceTarget(**({"wavelength_nm": 1550, "q": 200} | keys))


def judge(targets, lines):
    return list(ResonanceTarget.verdicts(targets, Observation(list(lines), []), (1400, 1700)))


def met(targets, *lines):
    return [verdict.met for verdict in judge(targets, lines)]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"wavelength_nm": 1550.7}, "wavelength"),
        ({"q": 191.0}, "Q is off"),
        ({"x_share": 0.91, "x_share_uncertainty": 0.02}, "polarised"),
        ({"contrast": 0.31, "contrast_uncertainty": 0.02}, "contrast"),
    ],
)
def test_a_target_must_hold_with_the_uncertainty_added(changes, cause):
    line, wanted = replace(LINE, **changes), [target(polarization="x")]
    (verdict,) = judge(wanted, [line])
    assert [cause in each for each in verdict.causes] == [True]
    assert met(wanted, line.taken_as_exact()) == [True]


def test_one_pole_meets_one_target():
    twins = [target(), target(wavelength_nm=1550.2)]
    assert sorted(met(twins, LINE)) == [False, True]
    assert met(twins, LINE, LINE) == [True, True]


def test_poles_are_shared_out_so_that_most_targets_are_met():
    other = replace(LINE, wavelength_nm=1550.5, x_share=0.0)
    assert met([target(), target(polarization="x")], LINE, other) == [True, True]


def test_a_line_that_cannot_be_seen_meets_no_target():
    assert met([target()], replace(LINE, top_share=0.0, contrast=0.0)) == [False]
    assert met([target()]) == [False]
