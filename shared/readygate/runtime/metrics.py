"""Metrics that services have in common."""

from collections.abc import Iterable, Mapping, Sequence

from prometheus_client import REGISTRY, Counter
from prometheus_client.metrics_core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

Labels = tuple[str, ...]

WRITES = Counter("readygate_writes", "Writes of a decision: written, conflict, gone or failed.", ["resource", "result"])


class StateGauge(Collector):
    """A gauge whose series are replaced all at once, so that it forgets what is gone. Each shard of a process has its own part."""

    def __init__(self, name: str, documentation: str, labels: Sequence[str] = ()) -> None:
        self._name = name
        self._documentation = documentation
        self._labels = labels
        self._parts: dict[str, Mapping[Labels, float]] = {}
        REGISTRY.register(self)

    def replace(self, series: Mapping[Labels, float], part: str = "") -> None:
        self._parts[part] = series

    def collect(self) -> Iterable[Metric]:
        family = GaugeMetricFamily(self._name, self._documentation, labels=self._labels)
        for series in self._parts.values():
            for labels, value in series.items():
                family.add_metric(labels, value)
        return [family]
