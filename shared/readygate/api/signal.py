"""Signal: how anything outside says "ready"."""

from pydantic import Field

from readygate.api.base import Model
from readygate.api.values import PreciseTime


class SignalSpec(Model):
    """Says that something is ready. A missing or expired Signal is not ready."""

    ready: bool = Field(description="Whether pods that wait for this Signal may go.")
    message: str = Field("", max_length=1024, description="Shown to those who wait.")
    expires_at: PreciseTime | None = Field(None, description="From then on the Signal counts as not ready.")
