"""The evaluator keeps only the pods that a verdict or a status can rest on."""

import pytest

from readygate.events.facts import PodFact
from readygate.events.topics import PODS
from readygate_rule_evaluator.tables import is_bound


@pytest.mark.parametrize(
    ("fields", "bound"),
    [
        ({"node_name": "a0"}, True),
        ({}, False),
        ({"gates": ("readygate.dev/data",)}, False),
        ({"labels": {"node_name": "a0"}, "nominated_node": "a0"}, False),
    ],
)
def test_only_a_pods_own_node_name_makes_it_bound(fields, bound):
    assert is_bound(PODS.encode(PodFact(namespace="team", name="p", uid="1", **fields))) is bound
