"""What the planner wants done. The shell empties the sets as it works."""

from dataclasses import dataclass, field

from readygate.events.verdicts import Placement


@dataclass
class Outbox:
    placements: dict[str, Placement] = field(default_factory=dict)
    placements_changed: set[str] = field(default_factory=set)
    to_report: set[str] = field(default_factory=set)  # groups whose status may have changed
    reviewed: set[str] = field(default_factory=set)  # groups that may need to be made, removed or evicted
    to_recreate: set[str] = field(default_factory=set)  # they wait only for `Planner.scheduler_seen`

    def publish(self, key: str, placement: Placement | None) -> None:
        if self.placements.get(key) != placement:
            self.placements.pop(key, None)
            if placement:
                self.placements[key] = placement
            self.placements_changed.add(key)
