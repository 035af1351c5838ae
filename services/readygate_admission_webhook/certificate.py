"""The webhook's certificate: made and renewed by whichever replica finds it wanting, and shared through a Secret."""

import asyncio
import base64
import ssl
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

import structlog
from cryptography import x509
from cryptography.exceptions import InvalidSignature
from prometheus_client import Gauge

from readygate.kube import ApiError, Kube
from readygate.kube.resources import MUTATING_WEBHOOKS, SECRETS, VALIDATING_WEBHOOKS
from readygate.runtime.certificates import KeyPair, alternative_name, issue, make_authority

log = structlog.get_logger()

SECRET = "readygate-webhook-tls"
CONFIGURATION = "readygate"
RENEW_BEFORE = timedelta(days=90)
CHECK_EVERY = 10.0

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
        except (KeyError, ValueError, InvalidSignature):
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


def renewed(identity: Identity | None, hosts: Sequence[str], now: datetime) -> Identity:
    """The same object if it is good for these hosts and for long enough."""
    authority, earlier = (identity.authority, identity.earlier_authority) if identity else (None, b"")
    if authority is None or authority.parsed().not_valid_after_utc < now + RENEW_BEFORE:
        authority, earlier = make_authority("Readygate webhook authority"), authority.certificate if authority else b""
    elif identity:
        certificate = identity.server.parsed()
        named = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        if certificate.not_valid_after_utc > now + RENEW_BEFORE and set(map(alternative_name, hosts)) <= set(named):
            return identity
    return Identity(authority, issue(authority, "readygate-admission-webhook", hosts), earlier)


class Certificate:
    def __init__(self, kube: Kube, namespace: str, hosts: Sequence[str]) -> None:
        self.tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        self.loaded = asyncio.Event()
        self.problem = "has no certificate yet"
        self._kube = kube
        self._namespace = namespace
        self._hosts = hosts
        self._served: KeyPair | None = None

    async def run(self) -> None:
        while True:
            try:
                identity = await self._share()
                await self._publish(identity.bundle)  # first, so that the API server trusts what we then serve
                self._serve(identity.server)
                self.problem = ""
            except ApiError as error:
                if not error.conflict:
                    log.warning("cannot check the certificate", cause=error.message)
                    self.problem = self.problem and f"has no certificate: {error.message}"
            await asyncio.sleep(0.5 if self.problem else CHECK_EVERY)

    async def _share(self) -> Identity:
        secret = await self._kube.get(SECRETS, SECRET, self._namespace)
        stored = Identity.from_secret(secret.get("data") or {})
        identity = renewed(stored, self._hosts, datetime.now(UTC))
        if identity is not stored:
            patch = {
                "metadata": {"resourceVersion": secret["metadata"]["resourceVersion"]},
                "data": identity.to_secret(),
            }
            await self._kube.patch(SECRETS, SECRET, patch, self._namespace)
            log.info("made a certificate", hosts=self._hosts)
        return identity

    async def _publish(self, bundle: str) -> None:
        for resource in (MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS):
            configuration = await self._kube.find(resource, CONFIGURATION)
            if configuration and (
                outdated := [
                    {"name": webhook["name"], "clientConfig": {"caBundle": bundle}}
                    for webhook in configuration.get("webhooks", ())
                    if webhook["clientConfig"].get("caBundle") != bundle
                ]
            ):
                guard = {"resourceVersion": configuration["metadata"]["resourceVersion"]}
                await self._kube.patch(
                    resource, CONFIGURATION, {"metadata": guard, "webhooks": outdated}, style="strategic"
                )

    def _serve(self, server: KeyPair) -> None:
        if server != self._served:
            with tempfile.TemporaryDirectory() as folder:  # the ssl module reads keys from files only
                path = Path(folder, "server.pem")
                path.write_bytes(server.certificate + server.key)
                self.tls.load_cert_chain(path)
            self._served = server
            EXPIRY.set(server.parsed().not_valid_after_utc.timestamp())
            self.loaded.set()
