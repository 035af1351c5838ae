"""Metrics that services have in common."""

from collections.abc import Iterable, Mapping, Sequence

from prometheus_client import REGISTRY, Counter
from prometheus_client.metrics_core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

Labels = tuple[str, ...]

TAINT_OPERATIONS = Counter("node_readiness_taint_operations", "Taints added and lifted.", ["rule", "operation"])
WRITES = Counter("readygate_writes", "Writes of a decision: written, conflict, gone or failed.", ["resource", "result"])


class StateGauge(Collector):
    """A gauge whose series are replaced all at once, so that it forgets what is gone."""

    def __init__(self, name: str, documentation: str, labels: Sequence[str] = ()) -> None:
        self._name = name
        self._documentation = documentation
        self.labels = labels
        self._series: Mapping[Labels, float] = {}
        REGISTRY.register(self)

    def replace(self, series: Mapping[Labels, float]) -> None:
        self._series = series

    def collect(self) -> Iterable[Metric]:
        family = GaugeMetricFamily(self._name, self._documentation, labels=self.labels)
        for labels, value in self._series.items():
            family.add_metric(labels, value)
        return [family]
