"""Requests to the API server. Every one has a timeout, and every failure is an `ApiError`."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import replace
from http import HTTPStatus
from typing import Any, Literal

import aiohttp
import aiohttp_socks
import orjson
import structlog
from prometheus_client import Counter
from yarl import URL

from readygate import __version__
from readygate.errors import ReadygateError
from readygate.kube.credentials import Credentials, load_credentials
from readygate.kube.errors import NO_ANSWER, ApiError
from readygate.kube.pace import Pace
from readygate.kube.parsing import parse_json
from readygate.kube.resources import CUSTOM_RESOURCES, Resource, group_path

log = structlog.get_logger()

Json = dict[str, Any]
Params = Mapping[str, str]

READ_TIMEOUT = 30.0
WRITE_TIMEOUT = 8.0  # also sent to the server, so that a write we gave up on does not land much later
CREDENTIALS_MAX_AGE = 300.0  # a projected token is renewed at least 10 minutes before it lapses
PAGE_SIZE = 500
SLOW_AFTER = 1.0
REPORT_SLOWNESS_EVERY = 30.0

SLOW_REQUESTS = Counter("readygate_slow_requests", "Requests that the API server took over 1 s to answer.")

_PATCH_TYPES = {
    "merge": "application/merge-patch+json",
    "strategic": "application/strategic-merge-patch+json",
    "json": "application/json-patch+json",
}
_NO_ANSWER_ERRORS = (
    aiohttp.ClientError,
    aiohttp_socks.ProxyError,
    aiohttp_socks.ProxyConnectionError,
    aiohttp_socks.ProxyTimeoutError,
    EOFError,
    OSError,
    orjson.JSONDecodeError,
)
_ONLY_METADATA = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json"


class Kube:
    def __init__(
        self,
        session: aiohttp.ClientSession,
        credentials: Credentials,
        reload: Callable[[], Awaitable[Credentials]],
        patience: float,
    ) -> None:
        self.credentials = credentials
        self.pace = Pace()
        self._session = session
        self._reload = reload
        self._loaded_at = time.monotonic()
        self._renewal: asyncio.Task[None] | None = None
        self._patience = patience
        self._reported_slowness_at = -math.inf

    async def get(self, resource: Resource, name: str, namespace: str = "", subresource: str = "") -> Json:
        return await self.request("GET", resource.path(namespace, name, subresource))

    async def find(self, resource: Resource, name: str, namespace: str = "") -> Json | None:
        try:
            return await self.get(resource, name, namespace)
        except ApiError as error:
            if error.not_found:
                return None
            raise

    async def pages(
        self, resource: Resource, namespace: str = "", labels: str = "", fields: str = ""
    ) -> AsyncIterator[Json]:
        """One consistent list, a page at a time."""
        params = {"limit": str(PAGE_SIZE), "labelSelector": labels, "fieldSelector": fields}
        while True:
            page = await self.request("GET", resource.path(namespace), params=params)
            yield page
            if not (token := page["metadata"].get("continue")):
                return
            params["continue"] = token

    async def list(self, resource: Resource, namespace: str = "", labels: str = "", fields: str = "") -> list[Json]:
        return [item async for page in self.pages(resource, namespace, labels, fields) for item in page["items"] or ()]

    async def create(self, resource: Resource, body: Json, namespace: str = "", dry_run: bool = False) -> Json:
        body = {"apiVersion": resource.api_version, "kind": resource.kind, **body}
        path = resource.path(namespace or body["metadata"].get("namespace", ""))
        return await self.request("POST", path, body, {"dryRun": "All"} if dry_run else None)

    async def replace(self, resource: Resource, body: Json, subresource: str = "") -> Json:
        metadata = body["metadata"]
        body = {"apiVersion": resource.api_version, "kind": resource.kind, **body}
        path = resource.path(metadata.get("namespace", ""), metadata["name"], subresource)
        return await self.request("PUT", path, body)

    async def patch(
        self,
        resource: Resource,
        name: str,
        body: object,
        namespace: str = "",
        subresource: str = "",
        style: Literal["merge", "strategic", "json"] = "merge",
        dry_run: bool = False,
    ) -> Json:
        """Returns the patched object's metadata alone: the rest is costly to send and to parse."""
        headers = {"Content-Type": _PATCH_TYPES[style], "Accept": _ONLY_METADATA}
        # By default the server decodes strictly, which costs it more, only for warnings that we do not read.
        params = {"fieldValidation": "Ignore", "dryRun": "All" if dry_run else ""}
        return await self.request("PATCH", resource.path(namespace, name, subresource), body, params, headers)

    async def apply(self, resource: Resource, body: Json, manager: str = "readygate") -> Json:
        """Server-side apply, taking over the fields that `body` sets."""
        path = resource.path(body["metadata"].get("namespace", ""), body["metadata"]["name"])
        params = {"fieldManager": manager, "force": "true"}
        return await self.request("PATCH", path, body, params, {"Content-Type": "application/apply-patch+yaml"})

    async def delete(self, resource: Resource, name: str, namespace: str = "", options: Json | None = None) -> None:
        """An object that is gone already is no error."""
        try:
            await self.request("DELETE", resource.path(namespace, name), options)
        except ApiError as error:
            if not error.not_found:
                raise

    async def discover(self, api_version: str, kind: str) -> Resource | None:
        return (await self._served(api_version)).get(kind)

    async def _served(self, api_version: str) -> dict[str, Resource]:
        try:
            served = await self.request("GET", group_path(api_version))
        except ApiError as error:
            if error.not_found:
                return {}
            raise
        return {
            entry["kind"]: Resource(api_version, entry["kind"], entry["name"], entry["namespaced"])
            for entry in reversed(served.get("resources") or ())
            if "/" not in entry["name"]
        }

    async def require_crds(self, resources: tuple[Resource, ...] = CUSTOM_RESOURCES) -> None:
        served = {version: await self._served(version) for version in {each.api_version for each in resources}}
        for resource in resources:
            if resource.kind not in served[resource.api_version]:
                raise ReadygateError(
                    f"the CRD {resource} is not installed on {self.credentials.server}: apply deploy/k8s/crds first"
                )

    async def request(
        self,
        method: str,
        path: str,
        body: object = None,
        params: Params | None = None,
        headers: Params | None = None,
    ) -> Json:
        timeout = READ_TIMEOUT if method == "GET" else WRITE_TIMEOUT
        params = {**(params or {}), "timeout": f"{timeout:.0f}s"}
        give_up_at = time.monotonic() + self._patience
        while True:
            try:
                async with self.stream(method, path, params, timeout + 1, body, headers) as response:
                    document: Json = parse_json(await response.read())
                    return document
            except ApiError as error:
                wait = error.retry_after or 1.0
                if error.status != HTTPStatus.TOO_MANY_REQUESTS or time.monotonic() + wait > give_up_at:
                    raise
                await asyncio.sleep(wait)

    @asynccontextmanager
    async def stream(
        self, method: str, path: str, params: Params, timeout: float, body: object = None, headers: Params | None = None
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """A successful response whose body is still to be read. Failures while reading it become `ApiError`s too."""
        if self._are_credentials_old():
            await self._renew_credentials()
        credentials = self.credentials
        sent_headers = [*{"Content-Type": "application/json", **(headers or {})}.items(), *credentials.impersonation]
        if credentials.authorization:
            sent_headers.append(("Authorization", credentials.authorization))
        started = time.monotonic()
        try:
            async with self._session.request(
                method,
                URL(credentials.server + path, encoded=True),
                params={name: value for name, value in params.items() if value},
                data=None if body is None else orjson.dumps(body),
                headers=sent_headers,
                ssl=credentials.tls,
                server_hostname=credentials.server_name,
                proxy=None if credentials.socks_proxy else credentials.proxy,
                allow_redirects=False,
                timeout=aiohttp.ClientTimeout(total=timeout, ceil_threshold=timeout + 1),
            ) as response:
                if (took := time.monotonic() - started) > SLOW_AFTER:
                    self._report_slowness(method, path, took)
                if response.status >= HTTPStatus.MULTIPLE_CHOICES:
                    retry_after = response.headers.get("Retry-After", "")
                    refusal = ApiError.from_response(response.status, await response.read(), retry_after)
                    if refusal.status == HTTPStatus.UNAUTHORIZED and time.monotonic() - self._loaded_at > 1:
                        await self._renew_credentials()
                    raise refusal
                yield response
        except _NO_ANSWER_ERRORS as error:
            cause = str(error) or f"no answer in {timeout:.0f} s"
            if isinstance(error, aiohttp.ClientHttpProxyError):  # its own text has the proxy's password
                cause = f"the proxy answered {error.status} {error.message}"
            route = f" through {URL(credentials.proxy).with_user(None)}" if credentials.proxy else ""
            raise ApiError(NO_ANSWER, f"cannot reach the API server at {credentials.server}{route}: {cause}") from error

    def _report_slowness(self, method: str, path: str, took: float) -> None:
        SLOW_REQUESTS.inc()
        # A command has no log, and its output is not the place.
        if structlog.is_configured() and time.monotonic() - self._reported_slowness_at > REPORT_SLOWNESS_EVERY:
            self._reported_slowness_at = time.monotonic()
            log.warning("the API server is slow", request=f"{method} {path}", seconds=round(took, 1))

    def _are_credentials_old(self) -> bool:
        age, expires_at = time.monotonic() - self._loaded_at, self.credentials.expires_at
        return age > CREDENTIALS_MAX_AGE if expires_at is None else age > 1 and time.time() >= expires_at

    async def _renew_credentials(self) -> None:
        """Requests share one renewal, and one that gives up does not end it: a plugin may be waiting for a person."""
        if self._renewal is None or self._renewal.done():
            self._renewal = asyncio.create_task(self._load_credentials())
        await asyncio.shield(self._renewal)

    async def _load_credentials(self) -> None:
        try:
            self.credentials = self.credentials.renewed(await self._reload())
        except ReadygateError as error:
            raise ApiError(HTTPStatus.UNAUTHORIZED, str(error), "Unauthorized") from error
        finally:
            self._loaded_at = time.monotonic()


@asynccontextmanager
async def connect(
    kubeconfig: str | None = None,
    context: str | None = None,
    *,
    agent: str = "readygate",
    impersonate: str = "",
    patience: float = 30.0,
) -> AsyncIterator[Kube]:
    """`patience` is how long a request waits out 429s. Services pass 0: they judge again before they write again."""

    async def reload() -> Credentials:
        loaded = await load_credentials(kubeconfig, context)
        return replace(loaded, impersonation=(("Impersonate-User", impersonate),)) if impersonate else loaded

    credentials = await reload()
    headers = {"User-Agent": f"{agent}/{__version__}", "Accept": "application/json", "Accept-Encoding": "identity"}
    # No pool limit, or a Lease renewal could queue behind slow writes. Callers bound their own concurrency.
    pooling: dict[str, Any] = {"limit": 0, "keepalive_timeout": 60}
    connector: aiohttp.TCPConnector
    if credentials.socks_proxy:
        proxy = URL(credentials.socks_proxy)
        connector = aiohttp_socks.ProxyConnector(
            proxy.host or "", proxy.port or 1080, username=proxy.user, password=proxy.password, rdns=True, **pooling
        )
    else:
        connector = aiohttp.TCPConnector(**pooling)
    async with aiohttp.ClientSession(
        connector=connector, headers=headers, cookie_jar=aiohttp.DummyCookieJar()
    ) as session:
        yield Kube(session, credentials, reload, patience)
