"""State on NATS JetStream: one stream per topic, one subject per object, the last event of each."""

from readygate.bus.connection import Bus, BusAddress
from readygate.bus.publisher import Publisher
from readygate.bus.table import Table

__all__ = ["Bus", "BusAddress", "Publisher", "Table"]
