"""The webhook renews its certificate, and has the API server trust the new one."""

import asyncio
import base64
import time
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.exceptions import InvalidSignature

from drills.observer import until
from readygate.kube import connect
from readygate.runtime.certificates import issue, make_authority
from readygate.tasks import stop_tasks
from readygate_admission_webhook.certificate import SECRET, Certificate, Identity, renewed
from tests.harness import objects
from tests.harness.wait import eventually

SYSTEM = "readygate-system"
EXPIRY = "readygate_webhook_certificate_expiry_timestamp_seconds"


@pytest.mark.parametrize(
    ("days", "hosts", "keeps_server", "keeps_authority"),
    [(270, ["a"], True, True), (280, ["a"], False, True), (0, ["a", "b"], False, True), (3600, ["a"], False, False)],
)
def test_what_is_renewed_when(days, hosts, keeps_server, keeps_authority):
    before = renewed(None, ["a"], datetime.now(UTC))
    after = renewed(before, hosts, datetime.now(UTC) + timedelta(days=days))
    assert (after.server == before.server, after.authority == before.authority) == (keeps_server, keeps_authority)
    assert before.authority.certificate in base64.b64decode(after.bundle)


def test_an_authority_that_was_replaced_is_trusted_for_an_hour():
    now, lost = datetime.now(UTC), make_authority("lost").certificate
    identity = renewed(None, ["a"], now, trusted=lost)
    assert identity.earlier_authority == lost
    assert renewed(identity, ["a"], now + timedelta(minutes=59)) is identity
    assert renewed(identity, ["a"], now + timedelta(minutes=61)) == replace(identity, earlier_authority=b"")


def test_a_secret_whose_key_does_not_fit_counts_as_lost():
    identity = renewed(None, ["a"], datetime.now(UTC))
    mixed = replace(identity, server=replace(identity.server, key=identity.authority.key))
    assert (Identity.from_secret(identity.to_secret()), Identity.from_secret(mixed.to_secret())) == (identity, None)


async def test_racing_replicas_make_one_new_secret_and_none_serves_what_is_not_trusted(cluster):
    """The real service runs too. Three more replicas start at once, with its permissions, and without a Secret."""
    member = objects.pod("member", cluster.namespace(), group="train")
    before = Identity.from_secret(cluster.get("Secret", SECRET, SYSTEM)["data"])
    user = f"system:serviceaccount:{SYSTEM}:readygate-admission-webhook"
    async with connect(cluster.kubeconfig, impersonate=user) as kube:
        running, *starting = replicas = [Certificate(kube, SYSTEM, ["127.0.0.1"]) for _ in range(4)]
        tasks = [asyncio.create_task(running.run())]

        def have_converged():
            served = [replica._served for replica in replicas]
            webhook = cluster.get("MutatingWebhookConfiguration", "readygate")["webhooks"][0]
            trusted = x509.load_pem_x509_certificates(base64.b64decode(webhook["clientConfig"]["caBundle"]))
            for server in filter(None, served):
                assert any(has_signed(authority, server) for authority in trusted)
            assert objects.gates_of(cluster.create(member, dry_run=True)) == {"readygate.dev/gang"}
            return len(set(served)) == 1 and before.server not in served

        try:
            assert await until(running.loaded.is_set, 30), running.problem
            cluster.delete("Secret", SECRET, SYSTEM)
            tasks += [asyncio.create_task(replica.run()) for replica in starting]
            assert await until(have_converged, 30), [replica.problem for replica in replicas]
        finally:
            await stop_tasks(*tasks)
    after = Identity.from_secret(cluster.get("Secret", SECRET, SYSTEM)["data"])
    assert after.server == running._served and after.authority != before.authority


def has_signed(authority, server):
    try:
        server.parsed().verify_directly_issued_by(authority)
    except (InvalidSignature, ValueError):
        return False
    return True


def test_a_certificate_and_an_authority_near_their_end_are_replaced(cluster):
    def served_until():
        return cluster.metrics("admission-webhook").value(EXPIRY)

    def is_gated():
        return objects.gates_of(cluster.create(member, dry_run=True)) == {"readygate.dev/gang"}

    member = objects.pod("member", cluster.namespace(), group="train")
    eventually(is_gated)
    authority = make_authority("old", timedelta(days=5))
    old = Identity(authority, issue(authority, "old", ["127.0.0.1"], lifetime=timedelta(days=5)))
    cluster.patch("Secret", SECRET, {"data": old.to_secret()}, SYSTEM)
    # A change to its configuration makes the webhook look at once, and not within a minute.
    cluster.patch(
        "MutatingWebhookConfiguration", "readygate", {"metadata": {"annotations": {"test": str(time.time())}}}
    )

    def is_renewed():
        if not is_gated():
            pytest.fail("a pod got past the webhook")
        stored = Identity.from_secret(cluster.get("Secret", SECRET, SYSTEM)["data"])
        assert served_until() == stored.server.parsed().not_valid_after_utc.timestamp() > time.time() + 300 * 86400
        return stored

    stored = eventually(is_renewed)
    assert stored.earlier_authority == authority.certificate

    def bundles():
        kinds = ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration")
        return {
            each["clientConfig"]["caBundle"] for kind in kinds for each in cluster.get(kind, "readygate")["webhooks"]
        }

    eventually(lambda: bundles() == {stored.bundle})
    eventually(is_gated)
