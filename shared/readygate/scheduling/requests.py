"""What a raw pod requests, added up as kube-scheduler does it."""

from collections.abc import Mapping
from typing import Any

from readygate.scheduling.quantity import amount_from_millis, parse_millis
from readygate.scheduling.types import Amounts

Raw = Mapping[str, Any]
_Millis = dict[str, int]  # sums are exact, and rounded to whole units only once, at the end


def is_sidecar(init_container: Raw) -> bool:
    return init_container.get("restartPolicy") == "Always"


def pod_requests(spec: Raw, status: Raw) -> Amounts:
    """The most that the pod's containers need at any one time, or its pod-level resources, plus overhead."""
    total = _container_totals(spec, status)
    if pod_level := spec.get("resources"):
        for name, limit in _millis(pod_level.get("limits")).items():
            # The API server's default for a missing pod-level request.
            if name not in total or name.startswith("hugepages-"):
                total[name] = limit
        total.update(_millis(pod_level.get("requests")))
    _add(total, _millis(spec.get("overhead")))
    return tuple(sorted((name, amount_from_millis(name, millis)) for name, millis in total.items() if millis > 0))


def is_numa_sensitive(spec: Raw) -> bool:
    """Whether the pod is Guaranteed and has a container with whole CPUs or a device."""
    sensitive = False
    for container in (*(spec.get("containers") or ()), *(spec.get("initContainers") or ())):
        limits = _millis((container.get("resources") or {}).get("limits"))
        if not (limits.get("cpu") and limits.get("memory")):
            return False
        requests = _declared(container)
        if requests["cpu"] != limits["cpu"] or requests["memory"] != limits["memory"]:
            return False
        sensitive |= limits["cpu"] % 1000 == 0 or any("/" in name and limit for name, limit in limits.items())
    return sensitive


def _container_totals(spec: Raw, status: Raw) -> _Millis:
    statuses = (*(status.get("containerStatuses") or ()), *(status.get("initContainerStatuses") or ()))
    running = {each.get("name"): each for each in statuses if each.get("resources") is not None}
    infeasible = bool(running) and _resize_is_infeasible(status)

    def held(container: Raw) -> _Millis:
        """During a resize in place a container holds the larger of its old and new size, unless that was refused."""
        state = running.get(container.get("name"))
        if state is None:
            return _declared(container)
        amounts = {} if infeasible else _declared(container)
        _raise_to(amounts, _millis(state["resources"].get("requests")))
        _raise_to(amounts, _millis(state.get("allocatedResources")))
        return amounts

    total: _Millis = {}
    peak: _Millis = {}
    for container in spec.get("initContainers") or ():
        if is_sidecar(container):
            _add(total, held(container))
        else:  # it runs beside the sidecars that are listed before it, and nothing else
            step = _declared(container)
            _add(step, total)
            _raise_to(peak, step)
    for container in spec.get("containers") or ():
        _add(total, held(container))
    _raise_to(total, peak)
    return total


def _resize_is_infeasible(status: Raw) -> bool:
    return status.get("resize") == "Infeasible" or any(  # the field until 1.32, the condition since
        each.get("type") == "PodResizePending" and each.get("reason") == "Infeasible"
        for each in status.get("conditions") or ()
    )


def _declared(container: Raw) -> _Millis:
    """A container's requests; a limit stands in for a missing one, as it will once the pod is created."""
    resources = container.get("resources") or {}
    return _millis(resources.get("limits")) | _millis(resources.get("requests"))


def _millis(quantities: Raw | None) -> _Millis:
    return {name: parse_millis(quantity) for name, quantity in quantities.items()} if quantities else {}


def _add(total: _Millis, more: _Millis) -> None:
    for name, amount in more.items():
        total[name] = total.get(name, 0) + amount


def _raise_to(total: _Millis, floor: _Millis) -> None:
    for name, amount in floor.items():
        total[name] = max(total.get(name, 0), amount)
