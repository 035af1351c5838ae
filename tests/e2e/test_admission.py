"""The pod webhook, and the admission policies that hold without it."""

import pytest

from tests.harness import objects
from tests.harness.api import ApiError
from tests.harness.objects import annotations_of, gates_of
from tests.harness.pods import pod_record
from tests.harness.wait import eventually

RBAC = "rbac.authorization.k8s.io/v1"


def without_gate(gate):
    return {"spec": {"schedulingGates": [{"name": gate, "$patch": "delete"}]}}


def test_the_webhook_gates_managed_pods_only_and_fails_closed_only_there(cluster):
    managed, unmanaged = cluster.namespace(), cluster.namespace(managed=False)
    cluster.create(objects.policy("data", {"needs": "data"}, signal="go", timeout="1h"))
    forged = {"readygate.dev/release": "{}", "mine": "kept"}
    pod = cluster.create(
        objects.pod("copy", managed, {"needs": "data"}, forged, gates=["example.com/x", "readygate.dev/data"])
    )
    assert [gate["name"] for gate in pod["spec"]["schedulingGates"]] == ["example.com/x", "readygate.dev/data"]
    assert annotations_of(pod).keys() == {"mine", "readygate.dev/deadlines"}
    assert pod_record(cluster.create(objects.pod("brings", managed, gates=["readygate.dev/data"])), "deadlines")
    assert not gates_of(cluster.create(objects.pod("plain", managed)))
    assert not gates_of(cluster.create(objects.pod("outside", unmanaged, {"needs": "data"})))
    with pytest.raises(ApiError, match=r"defines the gate readygate\.dev/typo"):
        cluster.create(objects.pod("typo", managed, gates=["readygate.dev/typo"]))
    with pytest.raises(ApiError, match="a gang that it does not name"):
        cluster.create(objects.pod("nameless", managed, gates=["readygate.dev/gang"]))

    def webhooks_at(url):
        change = {"webhooks": [{"name": "pods.readygate.dev", "clientConfig": {"url": url}}]}
        cluster.patch("MutatingWebhookConfiguration", "readygate", change, style="strategic")

    def can_create(namespace):
        try:
            return bool(cluster.create(objects.pod("probe", namespace, {"needs": "data"}, **RESTRICTED), dry_run=True))
        except ApiError as error:
            assert "failed calling webhook" in error.message
            return False

    def label(namespace, value):
        cluster.patch("Namespace", namespace, {"metadata": {"labels": {"readygate.dev/managed": value}}})

    (webhook,) = (
        w for w in cluster.get("MutatingWebhookConfiguration", "readygate")["webhooks"] if "pods" in w["name"]
    )
    try:
        webhooks_at(webhook["clientConfig"]["url"] + "-scaled-to-zero")
        for own in ("kube-system", "readygate-system"):
            label(own, "true")
        eventually(lambda: not can_create(managed))
        assert all(map(can_create, (unmanaged, "kube-system", "readygate-system")))
        label(managed, "draining")
        eventually(lambda: can_create(managed))
        cluster.create(objects.signal("go", managed))
        eventually(lambda: not gates_of(cluster.get("Pod", "brings", managed)))
    finally:
        webhooks_at(webhook["clientConfig"]["url"])
        for own in ("kube-system", "readygate-system"):
            label(own, None)
    label(managed, "true")
    eventually(lambda: gates_of(cluster.create(objects.pod("probe", managed, {"needs": "data"}), dry_run=True)))


RESTRICTED = {
    "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
    "containers": [
        {
            "name": "main",
            "image": "example.com/work:1",
            "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
        }
    ],
}


def test_the_webhook_fails_closed_while_its_watch_is_unproven(cluster):
    namespace = cluster.namespace()
    role = cluster.get("ClusterRole", "readygate-admission-webhook")
    blind = [rule for rule in role["rules"] if "gatepolicies" not in rule["resources"]]

    def refusal():
        try:
            cluster.create(objects.pod("probe", namespace), dry_run=True)
        except ApiError as error:
            return error.message

    try:
        cluster.patch("ClusterRole", "readygate-admission-webhook", {"rules": blind})
        assert "is not proven" in eventually(refusal)
    finally:
        cluster.patch("ClusterRole", "readygate-admission-webhook", {"rules": role["rules"]})
    eventually(lambda: not refusal())


def test_only_the_releaser_or_break_glass_can_touch_our_gates_and_each_writer_keeps_to_its_own(cluster):
    managed, unmanaged = cluster.namespace(), cluster.namespace(managed=False)
    cluster.create(objects.policy("data", signal="never", timeout="1h"))
    cluster.create(objects.pod("held", managed, gates=["example.com/a", "example.com/b"]))
    cluster.create(objects.pod("outside", unmanaged, gates=["readygate.dev/data"]))
    theirs = {"key": "example.com/theirs", "effect": "NoSchedule"}
    cluster.add_node("worker", taints=[theirs], simulated=False)
    rules = [{"apiGroups": [""], "resources": ["pods", "pods/status"], "verbs": ["*"]}]
    cluster.create(objects.manifest(RBAC, "ClusterRole", "pod-editor", rules=rules))
    for user, role in (("editor", "pod-editor"), ("on-call", "readygate-break-glass")):
        role_ref = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role}
        subjects = [{"kind": "User", "name": user}]
        cluster.create(objects.manifest(RBAC, "RoleBinding", user, managed, roleRef=role_ref, subjects=subjects))
    editor, releaser, writer = cluster.as_user("editor"), *map(cluster.as_service, ("gate-releaser", "taint-writer"))

    def patch_pod(who, change, subresource=None, name="held", namespace=managed):
        return who.patch("Pod", name, change, namespace, subresource, "strategic")

    eventually(lambda: patch_pod(editor, without_gate("example.com/a")))
    for change, subresource in (
        (without_gate("readygate.dev/data"), None),
        ({"metadata": {"annotations": {"readygate.dev/deadlines": None}}}, None),
        ({"metadata": {"annotations": {"readygate.dev/release": "{}"}}}, "status"),
        ({"metadata": {"labels": {"readygate.dev/pod-group": "other"}}}, None),
    ):
        with pytest.raises(ApiError, match="only Readygate may"):
            patch_pod(editor, change, subresource)

    for change, cause in (
        (without_gate("example.com/b"), "may change only those gates"),
        ({"metadata": {"labels": {"a": "b"}}}, "may change only"),
        ({"metadata": {"annotations": {"a": "b"}}}, "may change only"),
        ({"metadata": {"annotations": {"readygate.dev/deadlines": None}}}, "may change only"),
        ({"spec": {"containers": [{"name": "main", "image": "example.com/evil"}]}}, "may change only"),
    ):
        with pytest.raises(ApiError, match=cause):
            patch_pod(releaser, change)
    with pytest.raises(ApiError, match="only in managed namespaces"):
        patch_pod(releaser, without_gate("readygate.dev/data"), name="outside", namespace=unmanaged)

    for change in (
        {"spec": {"taints": []}},
        {"spec": {"taints": [theirs, {"key": "example.com/more", "effect": "NoExecute"}]}},
        {"spec": {"unschedulable": True}},
        {"metadata": {"labels": {"a": "b"}}},
        {"metadata": {"annotations": {"a": "b"}}},
    ):
        with pytest.raises(ApiError, match="the taint-writer may change only"):
            writer.patch("Node", "worker", change)

    released = eventually(lambda: patch_pod(cluster.as_user("on-call"), without_gate("readygate.dev/data")))
    assert gates_of(released) == {"example.com/b"}
    with pytest.raises(ApiError, match="only pods with Readygate's gates"):
        patch_pod(releaser, {"metadata": {"annotations": {"readygate.dev/release": "{}"}}})
