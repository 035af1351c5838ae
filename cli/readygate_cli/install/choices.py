"""What the flags of `install` choose, as an overlay on `deploy/k8s`."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from readygate.api.names import gate_prefixes
from readygate.api.values import QUALIFIED_NAME
from readygate.errors import UsageError
from readygate.kube.client import Json
from readygate.services import ADMISSION_WEBHOOK
from readygate_cli.deploy_tree import deploy_tree, load_manifests
from readygate_cli.install.kustomize import build

COMPONENT_LABEL = "app.kubernetes.io/component"
GATE_PREFIXES_VARIABLE = "READYGATE_EXTRA_GATE_PREFIXES"

_POD = "/spec/template/spec"
_CONTAINER = _POD + "/containers/0"
_SERVICES = {"kind": "Deployment"}
_EVERY_POD = {"kind": "Deployment|StatefulSet"}
_IMAGE = r"[A-Za-z0-9][-A-Za-z0-9_.:/@]*"
_NATS_URL = r"(nats|tls)://[-A-Za-z0-9_.:\[\]]+"


@dataclass(frozen=True, slots=True)
class Choices:
    image: str
    nats_image: str = ""
    pull_secret: str = ""
    ha: bool = False
    prometheus_operator: bool = False
    tls: bool = False
    nats_url: str = ""
    nats_ca: bytes = b""
    extra_gate_prefixes: str = ""
    no_execute_keys: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        _require("--image", [self.image], _IMAGE, "an image such as registry.example.com/readygate:1.0")
        _require("--nats-image", filter(None, [self.nats_image]), _IMAGE, "an image")
        _require("--image-pull-secret", filter(None, [self.pull_secret]), r"[a-z0-9][-a-z0-9.]*", "a Secret's name")
        _require("--tolerate-no-execute", self.no_execute_keys, QUALIFIED_NAME, "a taint's key")
        checked_prefixes(self.extra_gate_prefixes)
        if self.nats_url and not all(re.fullmatch(_NATS_URL, url) for url in self.nats_url.split(",")):
            # Not quoted: it may hold a password.
            raise UsageError("--nats-url must be nats://HOST:PORT or tls://HOST:PORT, with no user or password in it")
        if self.nats_url and (self.tls or self.nats_image):
            raise UsageError(
                "--tls and --nats-image are for the bundled NATS: with --nats-url, use tls:// or --nats-ca-file"
            )
        if self.nats_ca and not self.nats_url:
            raise UsageError("--nats-ca-file needs --nats-url: for the bundled NATS, use --tls")
        if self.nats_ca and (b"BEGIN CERTIFICATE" not in self.nats_ca or b"PRIVATE KEY" in self.nats_ca):
            raise UsageError("--nats-ca-file must hold certificates in PEM, and no key")


def checked_prefixes(extra: str) -> tuple[str, ...]:
    prefixes = gate_prefixes(extra)
    for prefix in prefixes:
        if not re.fullmatch(QUALIFIED_NAME, prefix + "gate"):
            raise UsageError(f"--extra-gate-prefixes: {prefix!r} is not a domain such as example.com/")
    return prefixes


def _require(flag: str, values: Iterable[str], pattern: str, wanted: str) -> None:
    for value in values:
        if not re.fullmatch(pattern, value):
            raise UsageError(f"{flag}: {value!r} is not {wanted}")


def render(choices: Choices) -> list[Json]:
    return build(overlay(choices, "."), deploy_tree())


def overlay(choices: Choices, tree: str) -> Json:
    """A kustomization. `tree` is the way from it to `deploy/k8s`."""
    components = {
        "ha": choices.ha,
        "tls": choices.tls,
        "nats-ca": choices.nats_ca,
        "prometheus-operator": choices.prometheus_operator,
        "existing-nats": choices.nats_url,
    }
    return {
        "resources": [tree],
        "components": [f"{tree}/components/{name}" for name, chosen in components.items() if chosen],
        "patches": list(_patches(choices)),
    }


def _patches(choices: Choices) -> Iterator[Json]:
    yield _patch(_SERVICES, "replace", _CONTAINER + "/image", choices.image)
    if choices.nats_image:
        yield _patch({"kind": "StatefulSet"}, "replace", _CONTAINER + "/image", choices.nats_image)
    if choices.pull_secret:
        yield _patch(_EVERY_POD, "add", _POD + "/imagePullSecrets", [{"name": choices.pull_secret}])
    for key in choices.no_execute_keys:
        toleration = {"key": key, "operator": "Exists", "effect": "NoExecute"}
        yield _patch(_EVERY_POD, "add", _POD + "/tolerations/-", toleration)
    if choices.nats_url:
        on_the_bus = _SERVICES | {"labelSelector": f"{COMPONENT_LABEL}!={ADMISSION_WEBHOOK}"}
        yield _patch(on_the_bus, "replace", _CONTAINER + "/env/0/value", choices.nats_url)
        yield _patch(on_the_bus, "replace", _POD + "/dnsPolicy", "ClusterFirst")  # the URL may name a Service
    if len(prefixes := gate_prefixes(choices.extra_gate_prefixes)) > 1:
        setting = {"name": GATE_PREFIXES_VARIABLE, "value": ",".join(prefixes[1:])}
        yield _patch(_SERVICES, "add", _CONTAINER + "/env/-", setting)
        for policy in load_manifests("admission"):
            for index, condition in enumerate(policy.get("spec", {}).get("matchConditions", ())):
                widened = condition["expression"].replace(str(list(prefixes[:1])), str(list(prefixes)))
                if widened != condition["expression"]:
                    target = {"kind": policy["kind"], "name": policy["metadata"]["name"]}
                    yield _patch(target, "replace", f"/spec/matchConditions/{index}/expression", widened)


def _patch(target: Json, operation: str, path: str, value: object) -> Json:
    return {"target": dict(target), "patch": json.dumps([{"op": operation, "path": path, "value": value}])}
