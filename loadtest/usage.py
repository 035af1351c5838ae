"""What a process has used, as Linux counts it."""

from pathlib import Path


def cpu_seconds(pid: int) -> float:
    """Of all its living threads, to the nanosecond."""
    return sum(int(path.read_text().split()[0]) for path in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9


def peak_mebibytes(pid: int) -> float:
    """The most resident memory that it has had."""
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024
