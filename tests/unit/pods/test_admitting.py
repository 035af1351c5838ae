"""The pod webhook's decision, and what requirements compare."""

import copy

import pytest

from readygate.api.policy import ObjectRequirement
from readygate.decisions.gates import Policies
from readygate.events.facts import NamespaceFact
from readygate.events.images import full_image_name
from readygate.events.object_tests import project_object
from readygate.events.project import project_policy
from readygate.quota import Tenancy
from readygate_admission_webhook.pods import admit_pod
from tests.harness import objects

POLICIES = Policies(
    [project_policy(objects.policy("data", {"needs": "data"}, "go", timeout="1m"))], ("readygate.dev/",)
)
OWNER = {"apiVersion": "batch/v1", "kind": "Job", "name": "Train." + "x" * 200, "uid": "1", "controller": True}
GROUP, MIN_COUNT = "readygate.dev/pod-group", {"readygate.dev/min-count": "2"}


def admit(pod, now=1000.0):
    answer = admit_pod(pod, NamespaceFact(name="ns"), POLICIES, Tenancy("t"), 0, now)
    result = copy.deepcopy(pod)
    for operation in answer.patch:
        _, section, field = operation["path"].split("/")
        result[section][field] = operation["value"]
    return result, answer


def test_a_second_invocation_changes_nothing_unless_another_webhook_has():
    pod = objects.pod("p", "ns", {"needs": "data"}, MIN_COUNT)
    pod["metadata"]["ownerReferences"] = [OWNER]
    once, _ = admit(pod)
    assert objects.gates_of(once) == {"readygate.dev/data", "readygate.dev/gang"}
    assert len(once["metadata"]["labels"][GROUP]) == 63
    assert admit(once, now=1003.0)[1].patch == []

    once["spec"]["nodeName"] = "chosen-by-another-webhook"
    again, answer = admit(once)
    assert not objects.gates_of(again) and "cannot be gated" in answer.warnings[0]


def test_group_by_makes_one_group_for_each_value_and_waits_for_a_later_webhooks_label():
    annotations = MIN_COUNT | {"readygate.dev/group-by": "set, index"}
    groups = [
        admit(objects.pod("p", "ns", labels, annotations))[0]["metadata"]["labels"].get(GROUP)
        for labels in (
            {"set": "a", "index": "0"},
            {"set": "a", "index": "0", "x": "y"},
            {"set": "a", "index": "1"},
            {"set": "a"},
        )
    ]
    assert groups[0] == groups[1] != groups[2] and groups[0].startswith("a-0-") and groups[3] is None


def test_a_member_without_a_group_is_marked_for_the_policy_until_it_has_one():
    annotations = MIN_COUNT | {"readygate.dev/group-by": "set"}
    pod = admit(objects.pod("p", "ns", {}, annotations))[0]
    assert pod["metadata"]["labels"] == {"readygate.dev/lacks-group": "true"}
    pod["metadata"]["labels"]["set"] = "a"
    assert admit(pod)[0]["metadata"]["labels"].keys() == {"set", GROUP}


@pytest.mark.parametrize(
    ("labels", "annotations", "cause"),
    [
        ({GROUP: "g"}, {"readygate.dev/min-count": "many"}, "minCount"),
        ({GROUP: "g"}, MIN_COUNT | {"readygate.dev/timeout": "soon"}, "timeout: 'soon' is not a duration"),
        ({GROUP: "Not_A_Name"}, {}, "cannot be one"),
        ({}, MIN_COUNT, "needs a controlling owner"),
    ],
)
def test_a_member_that_could_never_be_released_is_refused(labels, annotations, cause):
    assert cause in admit(objects.pod("p", "ns", labels, annotations))[1].refusal


@pytest.mark.parametrize(
    ("image", "full"),
    [
        ("nginx", "docker.io/library/nginx:latest"),
        ("library/nginx:1.27", "docker.io/library/nginx:1.27"),
        ("index.docker.io/team/app", "docker.io/team/app:latest"),
        ("localhost/app", "localhost/app:latest"),
        ("registry:5000/app", "registry:5000/app:latest"),
        ("registry.example.com/a/b:v1@sha256:abc", "registry.example.com/a/b@sha256:abc"),
    ],
)
def test_image_names_are_read_as_a_runtime_does(image, full):
    assert full_image_name(image) == full


@pytest.mark.parametrize(
    ("test", "passed", "observed"),
    [
        ({}, True, ""),
        ({"field": "status.phase", "equals": "Bound"}, False, "it is Pending"),
        ({"field": "status.ready", "equals": "true"}, True, "it is true"),
        ({"field": "spec.items.1", "equals": 7}, True, ""),
        ({"field": "spec.items.9", "equals": 7}, False, "it is not set"),
        ({"field": "data.tls.crt", "equals": "guess"}, False, ""),
        ({"condition": "Complete"}, True, "it is True"),
        ({"condition": "Outdated"}, False, "it is about an earlier generation"),
    ],
)
def test_what_is_asked_of_an_object_and_that_only_its_status_shows(test, passed, observed):
    conditions = [
        {"type": "Complete", "status": "True"},
        {"type": "Outdated", "status": "True", "observedGeneration": 1},
    ]
    raw = {
        "metadata": {"uid": "1", "resourceVersion": "1", "generation": 2},
        "spec": {"items": [6, 7]},
        "data": {"tls.crt": "secret"},
        "status": {"phase": "Pending", "ready": True, "conditions": conditions},
    }
    requirement = ObjectRequirement(api_version="v1", kind="Thing", name="x", **test)
    result = project_object(raw, [requirement]).results[requirement.test]
    assert (result.passed, result.observed) == (passed, observed)
