"""`readygate regroup`."""

from typing import Annotated

import typer

from readygate_cli.options import (
    Kubeconfig,
    KubeContext,
    Namespace,
    Output,
    Reason,
    chosen_namespace,
    split_target,
    with_cluster,
)


def regroup(
    target: Annotated[str, typer.Argument(metavar="podgroup/NAME")],
    evict: Annotated[bool, typer.Option("--evict", help="Evict its live members.")] = False,
    reason: Reason = "",
    namespace: Namespace = None,
    output: Output = None,
    kubeconfig: Kubeconfig = None,
    context: KubeContext = None,
) -> None:
    """Start a new generation of a group, free of its old domain.

    \b
    Example:
      readygate regroup podgroup/train -n ml --evict --reason "rack r7 is being drained"
    """
    from readygate_cli.output import console, counted, print_document, styled
    from readygate_cli.regrouping import start_generation

    _, name = split_target(target, ("podgroup",))
    outcome = with_cluster(
        kubeconfig, context, lambda kube: start_generation(kube, chosen_namespace(kube, namespace), name, evict, reason)
    )
    if output:
        print_document(outcome, output)
        return
    done = f"podgroup/{name} starts generation {outcome.generation}; {counted(len(outcome.evicted), 'member')} evicted"
    console().print(styled(done))
    if outcome.unowned:
        console().print(styled(f"no controller will replace: {', '.join(outcome.unowned)}"))
