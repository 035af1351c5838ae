"""`readygate install` and `readygate uninstall`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from readygate_cli.options import Kubeconfig, KubeContext, duration_of, with_cluster

GatePrefixes = Annotated[
    str, typer.Option(metavar="PREFIX,...", help="Prefixes of Readygate's gates besides readygate.dev/.")
]
Timeout = Annotated[str, typer.Option(metavar="DURATION", help="The longest wait for each step.")]


def install(
    image: Annotated[str, typer.Option("--image", metavar="IMAGE", help="Readygate's image, from its Dockerfile.")],
    image_pull_secret: Annotated[str, typer.Option(metavar="NAME", help="A Secret in readygate-system.")] = "",
    ha: Annotated[bool, typer.Option("--ha", help="Three NATS servers, and two replicas of each service.")] = False,
    prometheus_operator: Annotated[
        bool, typer.Option("--prometheus-operator", help="Add a PodMonitor, alerts and a Grafana dashboard.")
    ] = False,
    tls: Annotated[bool, typer.Option("--tls", help="Encrypt the traffic of the bundled NATS.")] = False,
    nats_image: Annotated[str, typer.Option(metavar="IMAGE", help="Another image for the bundled NATS.")] = "",
    nats_url: Annotated[str, typer.Option(metavar="URL,...", help="Use this NATS instead of the bundled one.")] = "",
    nats_ca_file: Annotated[
        Path | None, typer.Option(metavar="FILE", exists=True, dir_okay=False, help="The authority of that NATS.")
    ] = None,
    extra_gate_prefixes: GatePrefixes = "",
    tolerate_no_execute: Annotated[
        list[str] | None, typer.Option(metavar="KEY,...", help="NoExecute taints that must not evict Readygate.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the objects, and touch no cluster.")] = False,
    timeout: Timeout = "5m",
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
) -> None:
    """Put Readygate on a cluster, or upgrade it. Give the same flags each time: what is left out is taken away.

    \b
    Example:
      readygate install --image registry.example.com/readygate:1.0 --ha --tls
    """
    import yaml

    from readygate.api.group import split_list
    from readygate_cli.install import installer, kinds
    from readygate_cli.install.choices import Choices, render
    from readygate_cli.install.secrets import how_to_make_secrets

    choices = Choices(
        image=image,
        nats_image=nats_image,
        pull_secret=image_pull_secret,
        ha=ha,
        prometheus_operator=prometheus_operator,
        tls=tls,
        nats_url=nats_url,
        nats_ca=(nats_ca_file.read_bytes() or b"empty") if nats_ca_file else b"",
        extra_gate_prefixes=extra_gate_prefixes,
        no_execute_keys=tuple(dict.fromkeys(split_list(",".join(tolerate_no_execute or ())))),
    )
    seconds = duration_of("--timeout", timeout)
    if dry_run:
        objects = [manifest for _, manifest in kinds.of_kinds(render(choices), kinds.IN_ORDER)]
        sys.stdout.write(how_to_make_secrets(choices) + yaml.safe_dump_all(objects, sort_keys=False, width=120))
    else:
        with_cluster(kubeconfig, context, lambda kube: installer.install(kube, choices, seconds, _say))


def uninstall(
    release: Annotated[
        bool, typer.Option("--release", help="Also lift every taint and gate, whatever its conditions and limits.")
    ] = False,
    extra_gate_prefixes: GatePrefixes = "",
    timeout: Timeout = "5m",
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
) -> None:
    """Take Readygate off a cluster, and show what is still held.

    NodeReadinessRules stay. Policies, tenants, signals and groups are deleted once no pod is held.
    """
    from readygate_cli.install import uninstaller

    seconds = duration_of("--timeout", timeout)
    with_cluster(
        kubeconfig, context, lambda kube: uninstaller.uninstall(kube, release, extra_gate_prefixes, seconds, _say)
    )


def _say(text: str) -> None:
    from readygate_cli.output import console, styled

    console().print(styled(text))
