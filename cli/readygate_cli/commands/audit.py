"""`readygate audit`."""

import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from readygate.errors import ReadygateError, UsageError
from readygate_cli.options import (
    OWNER,
    AllNamespaces,
    Kubeconfig,
    KubeContext,
    Namespace,
    Output,
    chosen_namespace,
    duration_of,
    split_target,
    with_cluster,
)

if TYPE_CHECKING:
    from readygate.bus import BusAddress
    from readygate.events.audit import AuditRecord
    from readygate.kube import Kube

_WHEN = "A duration before now, such as 2h, or a time such as 2027-01-01T00:00:00Z."


def audit(
    target: Annotated[
        str | None, typer.Argument(metavar="[KIND/NAME]", help="Only this pod, node, podgroup, signal or owner.")
    ] = None,
    tenant: Annotated[str | None, typer.Option(metavar="NAME", help="Only this tenant's.")] = None,
    since: Annotated[str | None, typer.Option(metavar="WHEN", help=_WHEN)] = None,
    until: Annotated[str | None, typer.Option(metavar="WHEN", help=_WHEN)] = None,
    last: Annotated[int, typer.Option(min=1, max=1_000_000, help="At most this many, the newest.")] = 10_000,
    nats_url: Annotated[
        str | None, typer.Option(envvar="READYGATE_NATS_URL", help="The bus. The password is READYGATE_NATS_PASSWORD.")
    ] = None,
    nats_user: Annotated[str, typer.Option(envvar="READYGATE_NATS_USER", help="The user on the bus.")] = "auditor",
    nats_ca_file: Annotated[str | None, typer.Option(envvar="READYGATE_NATS_CA_FILE", help="For TLS.")] = None,
    nats_tls_name: Annotated[
        str | None, typer.Option(envvar="READYGATE_NATS_TLS_NAME", help="The name in the bus's certificate.")
    ] = None,
    namespace: Namespace = None,
    _all_namespaces: AllNamespaces = True,
    output: Output = None,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
) -> None:
    """List decisions: what was done to which object, by whom, and on what evidence. Needs the bus.

    With a sandbox's kubeconfig it finds the bus by itself. If the bundled NATS has TLS, give --nats-ca-file and
    --nats-tls-name nats.readygate-system.svc.

    \b
    Examples:
      readygate audit --since 1h --tenant research
      readygate audit job/train -n research
      readygate audit node/gpu-17 -o json
    """
    import asyncio

    from readygate.api.values import format_time
    from readygate.bus import BusAddress
    from readygate.events.topics import AUDIT
    from readygate_cli.audit_search import RECORDED, AuditSearch
    from readygate_cli.output import console, print_document, table

    kind, name = split_target(target, (*RECORDED, OWNER)) if target else ("", "")
    earliest, latest = _moment("--since", since) if since else 0.0, _moment("--until", until) if until else float("inf")
    search = AuditSearch(kind=kind, name=name, namespace=namespace, tenant=tenant, earliest=earliest, latest=latest)
    url, password = _find_bus(nats_url, nats_user, kubeconfig)
    address = BusAddress(url, nats_user, password, nats_ca_file, nats_tls_name)
    taken = asyncio.run(_read(address, last, search.take))
    if search.is_for_an_owner:
        search.groups |= _present_groups(kind, name, namespace, kubeconfig, context)
    found = search.with_the_undecided(taken)[-last:]
    if len(found) == last:
        console(stderr=True).print(f"These are the newest {last}: narrow the search, or raise --last.")
    if output:
        print_document([AUDIT.form.dump_python(record, mode="json") for record in found], output)
    elif found:
        rows = [
            (
                format_time(record.change.time),
                record.namespace,
                f"{record.kind.lower()}/{record.name}",
                record.change.action,
                record.change.actor,
                record.change.tenant,
                record.change.reason,
                ", ".join(f"{each.kind} {each.name}@{each.version}" for each in record.change.evidence),
            )
            for record in found
        ]
        console().print(table(("TIME", "NAMESPACE", "OBJECT", "ACTION", "ACTOR", "TENANT", "REASON", "EVIDENCE"), rows))
    else:
        console(stderr=True).print("No records.")


def _present_groups(
    kind: str, name: str, namespace: str | None, kubeconfig: str | None, context: str | None
) -> set[tuple[str, str]]:
    """Those that have released no member yet are in no pod's record."""
    from readygate_cli.output import console
    from readygate_cli.owned import find_owned

    async def read(kube: "Kube") -> set[tuple[str, str]]:
        where = chosen_namespace(kube, namespace)
        owned = await find_owned(kube, kind, where, name)
        return {(where, group) for group in owned.groups} if owned else set()

    try:
        return with_cluster(kubeconfig, context, read)
    except ReadygateError:
        console(stderr=True).print("The cluster cannot be read, so groups that have released no pod are left out.")
        return set()


def _moment(flag: str, text: str) -> float:
    from readygate.scheduling.parse import parse_time

    try:
        return parse_time(text) if "-" in text else time.time() - duration_of(flag, text)
    except ValueError as error:
        raise UsageError(f"{flag}: {error}") from error


def _find_bus(url: str | None, user: str, kubeconfig: str | None) -> tuple[str, str]:
    """Its URL and our password. A sandbox keeps both beside its kubeconfig."""
    import orjson

    from readygate_cli.sandbox.workspace import STATE_FILE

    password = os.environ.get("READYGATE_NATS_PASSWORD", "")
    config = kubeconfig or os.environ.get("KUBECONFIG")
    if config and (state := Path(config).parent / STATE_FILE).is_file():
        bus = orjson.loads(state.read_bytes()).get("nats", {})
        if url in (None, bus.get("url")):
            url, password = bus.get("url"), password or bus.get("passwords", {}).get(user, "")
    if not url:
        raise UsageError(
            "audit needs the bus: forward its port with kubectl, and give --nats-url and READYGATE_NATS_PASSWORD"
        )
    return url, password


async def _read(address: "BusAddress", last: int, wanted: Callable[["AuditRecord"], bool]) -> list["AuditRecord"]:
    from readygate.bus import Bus
    from readygate.bus.audit_reader import read_audit
    from readygate.bus.connection import BUS_ERRORS

    bus = Bus(address)
    try:
        return await read_audit(await bus.connect(), last=last, wanted=wanted)
    except BUS_ERRORS as error:
        raise ReadygateError(f"cannot read the audit stream at {address}: {str(error) or 'no answer'}") from error
    finally:
        await bus.close()
