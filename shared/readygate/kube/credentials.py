"""Finding the API server and proving who we are: from a kubeconfig, or from inside a pod."""

import logging
import os
import ssl
from dataclasses import dataclass, replace
from hashlib import sha256
from pathlib import Path

from readygate.errors import ReadygateError

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


@dataclass(frozen=True, slots=True)
class Credentials:
    server: str
    tls: ssl.SSLContext
    authorization: str = ""
    namespace: str = "default"
    server_name: str | None = None
    proxy: str | None = None
    tls_digest: str = ""  # of all that `tls` was made from

    def renewed(self, fresh: "Credentials") -> "Credentials":
        """Connections are pooled by their TLS context, so a new one would open each of them again."""
        return replace(fresh, tls=self.tls) if fresh.tls_digest == self.tls_digest else fresh


async def load_credentials(kubeconfig: str | None, context: str | None) -> Credentials:
    """Looks where kubectl does. Call it again for a renewed token."""
    paths = kubeconfig or os.environ.get("KUBECONFIG") or str(Path("~/.kube/config").expanduser())
    if any(Path(path).expanduser().exists() for path in paths.split(os.pathsep) if path):
        return await _from_kubeconfig(paths, context)
    if not kubeconfig and "KUBERNETES_SERVICE_HOST" in os.environ:
        return _from_pod()
    raise ReadygateError(f"no kubeconfig at {paths}: pass --kubeconfig or set KUBECONFIG")


def _from_pod() -> Credentials:
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ.get("KUBERNETES_SERVICE_PORT", "443")
    try:
        digest = _digest_of(SERVICE_ACCOUNT / "ca.crt")
        return Credentials(
            server=f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}",
            tls=ssl.create_default_context(cafile=SERVICE_ACCOUNT / "ca.crt"),
            authorization="Bearer " + (SERVICE_ACCOUNT / "token").read_text().strip(),
            namespace=(SERVICE_ACCOUNT / "namespace").read_text().strip(),
            tls_digest=digest,
        )
    except OSError as error:
        raise ReadygateError(f"cannot read the pod's ServiceAccount in {SERVICE_ACCOUNT}: {error}") from error


async def _from_kubeconfig(paths: str, context: str | None) -> Credentials:
    # Imported here because it costs about 40 MiB, which a service in a pod never needs to pay.
    from kubernetes_asyncio import client, config

    logging.getLogger("kubernetes_asyncio").setLevel(logging.ERROR)
    settings = client.Configuration()
    try:
        loader = await config.load_kube_config(paths, context, settings, persist_config=False)
        digest = _digest_of(settings.ssl_ca_cert, settings.cert_file, settings.key_file)
        tls = ssl.create_default_context(cafile=settings.ssl_ca_cert)
        tls.verify_flags &= ~ssl.VERIFY_X509_STRICT  # older cluster CAs lack extensions that kubectl doesn't ask for
        if settings.cert_file:
            tls.load_cert_chain(settings.cert_file, settings.key_file)
    except Exception as error:  # the loader lets YAML, key, type and OS errors through alike
        raise ReadygateError(f"cannot use kubeconfig {paths}: {' '.join(str(error).split())}") from error
    if not settings.verify_ssl:
        tls.check_hostname = False
        tls.verify_mode = ssl.CERT_NONE
    return Credentials(
        server=str(settings.host).rstrip("/"),
        tls=tls,
        authorization=settings.api_key.get("BearerToken", ""),
        namespace=(loader.current_context or {}).get("context", {}).get("namespace") or "default",
        server_name=settings.tls_server_name,
        proxy=settings.proxy,
        tls_digest=f"{digest} {settings.verify_ssl}",
    )


def _digest_of(*files: str | Path | None) -> str:
    """Take it before the files are loaded: if one is replaced in between, the next renewal then notices."""
    return sha256(b"\0".join(Path(file).read_bytes() if file else b"" for file in files)).hexdigest()
