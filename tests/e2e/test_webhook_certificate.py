"""The webhook renews its certificate, and has the API server trust the new one."""

import base64
import time
from datetime import UTC, datetime, timedelta

import pytest

from readygate.runtime.certificates import issue, make_authority
from readygate_admission_webhook.certificate import SECRET, Identity, renewed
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


def test_a_certificate_and_an_authority_near_their_end_are_replaced(cluster):
    def served_until():
        return cluster.metrics("admission-webhook").value(EXPIRY)

    def is_gated():
        return objects.gates_of(cluster.create(member, dry_run=True)) == {"readygate.dev/gang"}

    member = objects.pod("member", cluster.namespace(), group="train")
    eventually(is_gated)
    first = served_until()
    authority = make_authority("old", timedelta(days=5))
    old = Identity(authority, issue(authority, "old", ["127.0.0.1"], lifetime=timedelta(days=5)))
    cluster.patch("Secret", SECRET, {"data": old.to_secret()}, SYSTEM)

    def is_renewed():
        if not is_gated():
            pytest.fail("a pod got past the webhook")
        return served_until() != first

    eventually(is_renewed)
    stored = Identity.from_secret(cluster.get("Secret", SECRET, SYSTEM)["data"])
    assert served_until() == stored.server.parsed().not_valid_after_utc.timestamp() > time.time() + 300 * 86400
    assert stored.earlier_authority == authority.certificate
    for kind in ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"):
        assert {each["clientConfig"]["caBundle"] for each in cluster.get(kind, "readygate")["webhooks"]} == {
            stored.bundle
        }
    eventually(is_gated)
