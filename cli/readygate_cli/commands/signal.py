"""`readygate signal set` and `clear`."""

import time
from typing import TYPE_CHECKING, Annotated

import typer

from readygate_cli.commands.decide import run_session
from readygate_cli.options import (
    DryRun,
    Kubeconfig,
    KubeContext,
    Namespace,
    Output,
    Reason,
    chosen_namespace,
    duration_of,
)

if TYPE_CHECKING:
    from readygate_cli.manual.session import Session

app = typer.Typer(help="Say that something is ready, or no longer is.", rich_markup_mode=None)

Name = Annotated[str, typer.Argument(metavar="NAME", help="The Signal.")]
Message = Annotated[str, typer.Option(metavar="TEXT", help="Shown to those who wait.")]


@app.command("set")
def set_signal(
    name: Name,
    ttl: Annotated[str | None, typer.Option(metavar="10m", help="How long it stays ready. Default: for good.")] = None,
    message: Message = "",
    reason: Reason = "",
    dry_run: DryRun = False,
    namespace: Namespace = None,
    output: Output = None,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
) -> None:
    """Make a Signal ready, creating it if need be.

    \b
    Example:
      readygate signal set run-42 -n research --ttl 12h --message "1.2 TB staged"
    """
    expires_at = time.time() + duration_of("--ttl", ttl) if ttl else None
    run_session(
        lambda session: _write(session, name, namespace, True, message, expires_at),
        reason or message, dry_run, output, kubeconfig, context,
    )  # fmt: skip


@app.command("clear")
def clear_signal(
    name: Name,
    message: Message = "",
    reason: Reason = "",
    dry_run: DryRun = False,
    namespace: Namespace = None,
    output: Output = None,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
) -> None:
    """Make a Signal not ready. Pods that have not been released yet stay gated.

    \b
    Example:
      readygate signal clear run-42 -n research --message "checksum mismatch"
    """
    run_session(
        lambda session: _write(session, name, namespace, False, message, None),
        reason or message, dry_run, output, kubeconfig, context,
    )  # fmt: skip


async def _write(
    session: "Session", name: str, namespace: str | None, ready: bool, message: str, expires_at: float | None
) -> None:
    from readygate.api import names, records
    from readygate.api.values import format_time
    from readygate.kube.resources import SIGNALS

    kube, where = session.kube, chosen_namespace(session.kube, namespace)
    until = expires_at and format_time(expires_at, "milliseconds")
    decision = records.write(records.DECISION, session.change("SignalSet" if ready else "SignalCleared"))
    metadata = {"name": name, "namespace": where, "annotations": {names.DECISION_ANNOTATION: decision}}
    spec = {"ready": ready, "message": message or None, "expiresAt": until}  # a null removes what was there
    exists = await kube.find(SIGNALS, name, where) is not None
    if exists and not session.dry_run:
        await kube.patch(SIGNALS, name, {"metadata": metadata, "spec": spec}, where)
    elif not session.dry_run:
        await kube.create(SIGNALS, {"metadata": metadata, "spec": spec})
    notes = [f"until {until}"] * bool(until) + [f"new in namespace {where}"] * (not exists)
    session.say("Signal", f"{where}/{name}", "set" if ready else "cleared", ", ".join(notes))
