"""What travels on the bus. Within a version, fields are only added, each with a default.

Events are slotted dataclasses that pydantic reads and writes: services keep one per pod, and a BaseModel would
cost several times the memory. Times are seconds since the epoch.
"""
