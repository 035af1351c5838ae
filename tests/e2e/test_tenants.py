"""Tenant: rates, ceilings, and writes that fail."""

import pytest

from tests.harness import objects
from tests.harness.api import ApiError
from tests.harness.objects import GPU, condition_of, name_of, status_of
from tests.harness.pods import gated, pod_record, release_times, wait_gated
from tests.harness.wait import consistently, eventually


def tenant_status(cluster, name):
    return status_of(cluster.get("Tenant", name))


def wait_status(cluster, name, **expected):
    __tracebackhide__ = True

    def check():
        assert {field: tenant_status(cluster, name).get(field) for field in expected} == expected
        return True

    eventually(check)


def test_rate_and_ceilings_hold_across_a_restart_and_nothing_leaks(cluster):
    paced, capped, flying, batched = (cluster.namespace() for _ in range(4))
    cluster.add_node("worker", cpu=64, gpus=16)
    cluster.create(objects.tenant("paced", paced, releasesPerSecond=5, burst=3))
    cluster.create(objects.tenant("capped", capped, quota={GPU: 4}))
    cluster.create(objects.tenant("flying", flying, maxInFlight=2, maxGated=3))
    cluster.create(objects.tenant("batched", batched, batch={"label": "batch", "maxActive": 2}))
    cluster.create(objects.pod("born-on-a-node", capped, gpus=1, nodeName="worker"))
    assert "cannot be gated" in cluster.warnings[0]
    cluster.create(objects.pod("never", capped, gpus=5))
    cluster.create(objects.pod("first", capped, gpus=2))
    eventually(lambda: gated(cluster, capped) == {"never"})
    for name, gpus in (("large", 3), ("small", 1), ("no-gpu", 0)):
        cluster.create(objects.pod(name, capped, gpus=gpus))
    cluster.create_all(objects.pod(f"p{n}", flying, cpu=1000) for n in range(5))
    for batch in "ab":
        cluster.create(objects.job(batch, batched, 4, labels={"batch": batch}))
    cluster.create(objects.job("work", paced, 30, run_for="100ms"))

    wait_status(cluster, "capped", usage={GPU: "3"}, active=3, queued=2, neverFit=1, limitedBy=f"quota:{GPU}")
    wait_status(cluster, "flying", inFlight=2, gated=3, limitedBy="maxInFlight")
    wait_status(cluster, "batched", active=4, queued=4)
    with pytest.raises(ApiError, match="maxGated is 3"):
        cluster.create(objects.pod("one-too-many", flying))
    metrics = cluster.metrics("gate-releaser")
    assert metrics.value("readygate_tenant_limit", tenant="capped", limit=f"quota:{GPU}") == 4
    assert metrics.value("readygate_tenant_usage", tenant="capped", limit=f"quota:{GPU}") == 3
    eventually(lambda: cluster.metrics("gate-releaser").value("readygate_unschedulable_pods", tenant="flying") == 2)

    cluster.kill("gate-releaser")
    eventually(lambda: status_of(cluster.get("Job", "work", paced)).get("succeeded") == 30)
    times = release_times(cluster, paced)
    for index, start in enumerate(times):
        # A record's time is taken a moment after its token, hence the one to spare.
        assert all(count <= 3 + 5 * (end - start) + 1 for count, end in enumerate(times[index:], 1))
    cluster.wait_published()
    assert gated(cluster, capped) == {"never", "large", "small"}, "the small pod must not take the large one's room"
    assert (len(gated(cluster, flying)), len(gated(cluster, batched))) == (3, 4)

    cluster.delete("Pod", "first", capped)
    wait_gated(cluster, capped, {"never", "small"})
    cluster.patch("Tenant", "flying", {"spec": {"inFlightTimeout": "1s"}})
    wait_gated(cluster, flying, set())
    cluster.delete("Job", "a", batched)  # halfway through its release
    wait_status(cluster, "batched", active=2, gated=2)
    cluster.delete("Namespace", batched)
    wait_status(cluster, "batched", active=0, gated=0, queued=0, inFlight=0)
    eventually(lambda: not cluster.metrics("gate-releaser").value("readygate_gated_pods", tenant="batched"))


def test_a_refused_release_shows_its_cause_gives_the_quota_back_and_stops_no_other_pod(cluster):
    namespace, api = cluster.namespace(), "admissionregistration.k8s.io/v1"
    cluster.create(objects.tenant("team", namespace, maxActive=0))
    pods = {"operations": ["UPDATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]}
    refusal = {"expression": "object.metadata.name != 'refused'", "message": "not on my watch"}
    veto = {"matchConstraints": {"resourceRules": [pods]}, "validations": [refusal]}
    cluster.create(objects.manifest(api, "ValidatingAdmissionPolicy", "veto", spec=veto))
    binding = {"policyName": "veto", "validationActions": ["Deny"]}
    cluster.create(objects.manifest(api, "ValidatingAdmissionPolicyBinding", "veto", spec=binding))
    for name in ("refused", "next"):
        cluster.create(objects.pod(name, namespace))

    def is_vetoed():
        try:
            return not cluster.patch("Pod", "refused", {"metadata": {"labels": {"probe": "1"}}}, namespace)
        except ApiError:
            return True

    eventually(is_vetoed)
    failures = cluster.metrics("gate-releaser").value("readygate_writes_total", result="failed")
    cluster.patch("Tenant", "team", {"spec": {"maxActive": 2}})
    wait_gated(cluster, namespace, {"refused"})
    cluster.create(objects.pod("uses-the-freed-quota", namespace))
    wait_gated(cluster, namespace, {"refused"})
    (event,) = eventually(lambda: cluster.events("Pod", "refused", namespace))
    assert event["reason"] == "ReleaseFailed" and "not on my watch" in event["message"]
    eventually(
        lambda: "not on my watch" in condition_of(cluster.get("Tenant", "team"), "WritesFailing").get("message", "")
    )
    assert cluster.metrics("gate-releaser").value("readygate_writes_total", result="failed") - failures < 6

    permission = cluster.get("ClusterRoleBinding", "readygate-gate-releaser")
    cluster.delete("ValidatingAdmissionPolicyBinding", "veto")
    try:
        cluster.patch("ClusterRoleBinding", name_of(permission), {"subjects": []})
        cluster.patch("Tenant", "team", {"spec": {"maxActive": 4}})
        cluster.create(objects.pod("forbidden", namespace))
        eventually(lambda: 'cannot patch resource \\"pods\\"' in cluster.logs("gate-releaser"))
        consistently(lambda: "forbidden" in gated(cluster, namespace), 0.5)
    finally:
        cluster.patch("ClusterRoleBinding", name_of(permission), {"subjects": permission["subjects"]})
    wait_gated(cluster, namespace, set())
    assert pod_record(cluster.get("Pod", "refused", namespace), "release")["tenant"] == "team"
