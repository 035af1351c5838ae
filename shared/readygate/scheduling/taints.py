"""Which taints a pod tolerates, and for how long."""

from collections.abc import Iterable

from readygate.scheduling.types import Taint, Toleration


def _first_match(tolerations: Iterable[Toleration], taint: Taint) -> Toleration | None:
    for each in tolerations:
        if (
            each.key in ("", taint.key)
            and each.effect in ("", taint.effect)
            and (each.operator == "Exists" or (each.operator == "Equal" and each.value == taint.value))
        ):
            return each
    return None


def tolerates(tolerations: Iterable[Toleration], taint: Taint) -> bool:
    return _first_match(tolerations, taint) is not None


def toleration_seconds(tolerations: Iterable[Toleration], taint: Taint) -> int | None:
    """How long a running pod stays once this NoExecute taint appears: 0 if it is not tolerated, None for ever.

    As in the taint eviction controller, the first toleration that matches decides.
    """
    match = _first_match(tolerations, taint)
    if match is None:
        return 0
    return None if match.seconds is None else max(match.seconds, 0)


def blocking_taint(tolerations: tuple[Toleration, ...], taints: Iterable[Taint]) -> Taint | None:
    """The first taint that keeps a new pod off the node. PreferNoSchedule never does."""
    for taint in taints:
        if taint.effect in ("NoSchedule", "NoExecute") and not tolerates(tolerations, taint):
            return taint
    return None
