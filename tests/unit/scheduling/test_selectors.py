from itertools import product
from random import Random

import pytest

from readygate.scheduling.selectors import Requirement, Selector, may_overlap, satisfiable
from tests.unit.scheduling.builders import expression


def test_a_missing_selector_matches_nothing_and_an_empty_one_everything():
    assert not Selector.parse(None).matches({})
    assert Selector.parse({}).matches({})
    assert not may_overlap(Selector.parse(None), Selector.parse({}))


@pytest.mark.parametrize(
    ("operator", "values", "accepted"),
    [
        ("In", ("3", ""), {"3", ""}),
        ("NotIn", ("3",), {None, "", "10", "x"}),
        ("Exists", (), {"", "3", "10", "x"}),
        ("DoesNotExist", (), {None}),
        ("Gt", ("3",), {"10"}),
        ("Lt", ("10",), {"3"}),
        ("Lt", ("x",), set()),
        ("Lt", ("9" * 19,), set()),
    ],
)
def test_operators(operator, values, accepted):
    assert set(filter(Requirement("k", operator, values).accepts, [None, "", "3", "10", "x"])) == accepted


@pytest.mark.parametrize(
    ("raw", "message"),
    [
        (expression("k", "Gt", "1"), "operator 'Gt' is none of"),
        (expression("k", "In"), "In needs values"),
        (expression("k", "Exists", "1"), "Exists takes no values"),
    ],
)
def test_a_bad_expression_is_named(raw, message):
    with pytest.raises(ValueError, match=message):
        Selector.parse({"matchExpressions": [raw]})


def test_overlap_agrees_with_trying_every_label_set():
    random = Random(1)
    tests = [("Exists",), ("DoesNotExist",), *((op, *values) for op in ("In", "NotIn") for values in ("1", "2", "12"))]
    label_sets = [{k: v for k, v in zip("ab", pair, strict=True) if v} for pair in product([None, *"123"], repeat=2)]

    def selector():
        return Selector.parse(
            {"matchExpressions": [expression(random.choice("ab"), *random.choice(tests)) for _ in "xy"]}
        )

    for _ in range(1000):
        a, b = selector(), selector()
        assert may_overlap(a, b) == any(a.matches(each) and b.matches(each) for each in label_sets), (a, b)


@pytest.mark.parametrize(("below", "expected"), [("4", False), ("5", True)])
def test_a_number_between_two_bounds(below, expected):
    assert satisfiable([Requirement("k", "Gt", ("3",)), Requirement("k", "Lt", (below,))]) == expected
