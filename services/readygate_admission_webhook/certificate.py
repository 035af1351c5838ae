"""The webhook's certificate: made and renewed by whichever replica finds it wanting, and shared through a Secret."""

import asyncio
import base64
import ssl
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import structlog
from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.serialization import Encoding
from prometheus_client import Gauge

from readygate.kube import ApiError, Kube, ListWatch, Resource
from readygate.kube.client import Json
from readygate.kube.pace import Pace
from readygate.kube.resources import MUTATING_WEBHOOKS, SECRETS, VALIDATING_WEBHOOKS
from readygate.runtime.certificates import BACKDATED_BY, KeyPair, alternative_name, issue, make_authority
from readygate.runtime.waker import Waker

log = structlog.get_logger()

SECRET = "readygate-webhook-tls"
CONFIGURATION = "readygate"
RENEW_BEFORE = timedelta(days=90)
TRUST_EARLIER_FOR = timedelta(hours=1)
MAX_EARLIER_AUTHORITIES = 4
CHECK_EVERY = 60.0  # and at once when the configuration that fails closed has changed
RETRY_AFTER = 10.0
BUNDLE_SPREADS_WITHIN = 2.0  # every API server follows the configurations with a watch of its own

EXPIRY = Gauge("readygate_webhook_certificate_expiry_timestamp_seconds", "When the served certificate lapses.")


@dataclass(frozen=True, slots=True)
class Identity:
    authority: KeyPair
    server: KeyPair
    earlier_authority: bytes = b""  # still trusted, for replicas that have not loaded the new certificate yet

    @classmethod
    def from_secret(cls, data: dict[str, str]) -> "Identity | None":
        try:
            pem = {name: base64.b64decode(value) for name, value in data.items()}
            authority, server = KeyPair(pem["ca.crt"], pem["ca.key"]), KeyPair(pem["tls.crt"], pem["tls.key"])
            server.parsed().verify_directly_issued_by(authority.parsed())
            if not (authority.key_fits() and server.key_fits()):
                return None
        except (KeyError, ValueError, TypeError, InvalidSignature):
            return None
        return cls(authority, server, pem.get("earlier-ca.crt", b""))

    def to_secret(self) -> dict[str, str]:
        pem = {
            "ca.crt": self.authority.certificate,
            "ca.key": self.authority.key,
            "tls.crt": self.server.certificate,
            "tls.key": self.server.key,
            "earlier-ca.crt": self.earlier_authority,
        }
        return {name: base64.b64encode(value).decode() for name, value in pem.items()}

    @property
    def bundle(self) -> str:
        return base64.b64encode(self.authority.certificate + self.earlier_authority).decode()


def renewed(identity: Identity | None, hosts: Sequence[str], now: datetime, trusted: bytes = b"") -> Identity:
    """The same object if it is good for these hosts and for long enough.

    `trusted` is what the API server trusts now. If the identity was lost, running replicas still depend on that.
    """
    if identity and identity.earlier_authority:
        made_at = identity.authority.parsed().not_valid_before_utc + BACKDATED_BY
        if now > made_at + TRUST_EARLIER_FOR:
            identity = replace(identity, earlier_authority=b"")
    authority, earlier = (identity.authority, identity.earlier_authority) if identity else (None, trusted)
    if authority is None or authority.parsed().not_valid_after_utc < now + RENEW_BEFORE:
        earlier = authority.certificate if authority else trusted
        authority = make_authority("Readygate webhook authority")
    elif identity:
        certificate = identity.server.parsed()
        named = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        if certificate.not_valid_after_utc > now + RENEW_BEFORE and set(map(alternative_name, hosts)) <= set(named):
            return identity
    return Identity(authority, issue(authority, "readygate-admission-webhook", hosts), earlier)


def trusted_by(configurations: Iterable[Json]) -> bytes:
    """The newest authorities in their bundles."""
    found: set[x509.Certificate] = set()
    for configuration in configurations:
        for webhook in configuration.get("webhooks", ()):
            with suppress(ValueError):  # no bundle, or one that nobody can be relying on
                found.update(
                    x509.load_pem_x509_certificates(base64.b64decode(webhook["clientConfig"].get("caBundle", "")))
                )
    newest = sorted(found, key=lambda each: each.not_valid_before_utc, reverse=True)[:MAX_EARLIER_AUTHORITIES]
    return b"".join(each.public_bytes(Encoding.PEM) for each in newest)


class Certificate:
    def __init__(self, kube: Kube, namespace: str, hosts: Sequence[str]) -> None:
        self.tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        self.loaded = asyncio.Event()
        self.problem = "has no certificate yet"
        self._kube = kube
        self._namespace = namespace
        self._hosts = hosts
        self._served: KeyPair | None = None
        self._waker = Waker()

    async def run(self) -> None:
        only_ours, pace = f"metadata.name={CONFIGURATION}", Pace(idle_period=2 * CHECK_EVERY)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(ListWatch(self._kube, MUTATING_WEBHOOKS, self, fields=only_ours, pace=pace).run())
            while True:
                await self._waker.wait(await self._check())

    def seen(self, key: str, raw: Json, listed: bool) -> None:
        self._waker.wake()

    def gone(self, key: str) -> None:
        self._waker.wake()

    def proven(self, complete_at: float, unbroken_since: float) -> None:
        """A proof serves only to replace a watch that has missed a change."""

    async def _check(self) -> float:
        """Returns the seconds until the next check."""
        try:
            await self._mend()
        except ApiError as error:
            if not error.conflict:  # another replica was quicker
                log.warning("cannot check the certificate", cause=error.message)
                self.problem = self.problem and f"has no certificate: {error.message}"
            return 0.5 if error.conflict or self.problem else RETRY_AFTER
        self.problem = ""
        return CHECK_EVERY

    async def _mend(self) -> None:
        # The configurations are read before the Secret and written under a guard, so no older bundle replaces a newer.
        found = {
            MUTATING_WEBHOOKS: await self._kube.find(MUTATING_WEBHOOKS, CONFIGURATION),
            VALIDATING_WEBHOOKS: await self._kube.find(VALIDATING_WEBHOOKS, CONFIGURATION),
        }
        configurations = {resource: each for resource, each in found.items() if each}
        identity = await self._share(trusted_by(configurations.values()))
        for resource, configuration in configurations.items():
            await self._publish(resource, configuration, identity.bundle)
        if identity.earlier_authority and identity.server != self._served:
            await asyncio.sleep(BUNDLE_SPREADS_WITHIN)
        self._serve(identity.server)

    async def _share(self, trusted: bytes) -> Identity:
        secret = await self._kube.find(SECRETS, SECRET, self._namespace)
        stored = Identity.from_secret(secret.get("data") or {}) if secret else None
        identity = renewed(stored, self._hosts, datetime.now(UTC), trusted)
        if identity is stored:
            return identity
        if secret:
            guard = {"resourceVersion": secret["metadata"]["resourceVersion"]}
            await self._kube.patch(SECRETS, SECRET, {"metadata": guard, "data": identity.to_secret()}, self._namespace)
        else:
            body = {"metadata": {"name": SECRET}, "data": identity.to_secret()}
            await self._kube.create(SECRETS, body, self._namespace)
        if stored is None or identity.server != stored.server:
            log.info("made a certificate", hosts=self._hosts)
        return identity

    async def _publish(self, resource: Resource, configuration: Json, bundle: str) -> None:
        outdated = [
            {"name": webhook["name"], "clientConfig": {"caBundle": bundle}}
            for webhook in configuration.get("webhooks", ())
            if webhook["clientConfig"].get("caBundle") != bundle
        ]
        if outdated:
            guard = {"resourceVersion": configuration["metadata"]["resourceVersion"]}
            patch = {"metadata": guard, "webhooks": outdated}
            await self._kube.patch(resource, CONFIGURATION, patch, style="strategic")

    def _serve(self, server: KeyPair) -> None:
        if server != self._served:
            with tempfile.TemporaryDirectory() as folder:  # the ssl module reads keys from files only
                path = Path(folder, "server.pem")
                path.write_bytes(server.certificate + server.key)
                self.tls.load_cert_chain(path)
            self._served = server
            EXPIRY.set(server.parsed().not_valid_after_utc.timestamp())
            self.loaded.set()
