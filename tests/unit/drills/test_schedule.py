import pytest

from drills.report import failures_in
from drills.schedule import KINDS, plan


@pytest.mark.parametrize("seed", range(5))
def test_the_full_drill_has_200_faults_and_each_kind_once_alone(seed):
    churn, kills = plan(seed, 900, kills=False), plan(seed, 390, kills=True)
    assert (churn, kills) == (plan(seed, 900, kills=False), plan(seed, 390, kills=True))
    assert churn != plan(seed + 1, 900, kills=False)
    assert sum(len(wave.faults) for wave in churn + kills) >= 200
    assert sorted(wave.faults[0].kind for wave in churn + kills if wave.alone) == sorted(kind.name for kind in KINDS)
    assert not {fault.kind for wave in churn for fault in wave.faults} & {kind.name for kind in KINDS if kind.kills}
    assert all(len({fault.target for fault in wave.faults}) == len(wave.faults) <= 3 for wave in churn + kills)


@pytest.mark.parametrize(
    ("sizes", "fails"),
    [([60] * 10 + [80] * 80, False), ([80 + n / 10 for n in range(90)], True)],
    ids=["warms", "leaks"],
)
def test_a_leak_fails_the_drill_and_warming_up_does_not(sizes, fails):
    results = {"violations": [], "waves": [], "memory": {"taint-writer-0": list(enumerate(sizes))}}
    assert bool(failures_in(results)) == fails
