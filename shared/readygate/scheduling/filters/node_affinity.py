"""kube-scheduler's NodeAffinity: the node selector, and required node affinity."""

from readygate.scheduling.types import Node, PodShape, Refusal


def check(shape: PodShape, node: Node) -> Refusal | None:
    for key, value in shape.node_selector:
        if node.labels.get(key) != value:
            return Refusal("NodeSelectorMismatch", f"the node lacks the label {key}={value}")
    terms = shape.node_affinity
    if terms and not any(term.matches(node.name, node.labels) for term in terms):
        return Refusal("NodeAffinityMismatch", f"the node does not match {' or '.join(map(str, terms))}")
    return None
