"""Nodes as they will be once nothing is wrong with them."""

from collections.abc import Iterable
from dataclasses import replace

from readygate.api import names
from readygate.events.facts import NodeFact
from readygate.scheduling.cluster import Cluster

_PASSING_TAINTS = (
    *names.TAINT_PREFIXES,
    "node.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/",
    "karpenter.sh/",
    "ToBeDeletedByClusterAutoscaler",
)


def at_its_best(node: NodeFact) -> NodeFact:
    if not (node.taints or node.unschedulable):
        return node
    taints = tuple(taint for taint in node.taints if not taint.key.startswith(_PASSING_TAINTS))
    return replace(node, taints=taints, unschedulable=False)


def with_nodes_at_their_best(cluster: Cluster, nodes: Iterable[NodeFact]) -> Cluster:
    """Changes the cluster that it is given."""
    for node in nodes:
        if (mended := at_its_best(node)) != node:
            cluster.set_node(mended)
    return cluster
