"""What a process has used, as Linux counts it."""

import time
from pathlib import Path


def cpu_seconds(pid: int) -> float:
    """To the nanosecond, which /proc is not. 0 if the process has ended."""
    try:
        return time.clock_gettime(~pid << 3 | 2)  # the clock that clock_getcpuclockid(3) names
    except OSError:
        return 0.0


def peak_mebibytes(pid: int) -> float:
    """The most resident memory that it has had."""
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024
