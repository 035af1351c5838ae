"""What a sandbox holds while it runs: its folder and its ports."""

import fcntl
import json
import os
import shutil
import socket
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from readygate.errors import ReadygateError

LOOPBACK = "127.0.0.1"
STATE_FILE = "sandbox.json"
_LOCK_FILE = "sandbox.lock"
_REPLACED_AT_START = (STATE_FILE, "kubeconfig", "config", "etcd", "nats", "logs")


class Workspace:
    def __init__(self, folder: Path, held: ExitStack) -> None:
        self.folder = folder
        self.kubeconfig = folder / "kubeconfig"
        self.config = folder / "config"
        self.logs = folder / "logs"
        self._held = held

    def reserve_port(self) -> int:
        """A free loopback port that stays ours while its server is down.

        Linux lets a server listen beside a socket that is only bound, and gives that port to nobody who asks for
        "any port".
        """
        holder = self._held.enter_context(socket.socket())
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind((LOOPBACK, 0))
        return int(holder.getsockname()[1])


def write_private(path: Path, content: str | bytes) -> Path:
    """Replaces the file in one step, readable by its owner only."""
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    with os.fdopen(descriptor, "wb") as file:
        file.write(content.encode() if isinstance(content, str) else content)
    return Path(draft).replace(path)


def write_private_json(path: Path, content: object) -> Path:
    return write_private(path, json.dumps(content, indent=2) + "\n")


@contextmanager
def open_workspace(folder: Path | None) -> Iterator[Workspace]:
    """Takes `folder`, cleared of an earlier sandbox. Without one, a temporary folder that only a failure leaves."""
    path = folder.absolute() if folder else Path(tempfile.mkdtemp(prefix="readygate-"))
    with ExitStack() as held:
        try:
            _claim(path, held)
        except OSError as error:
            raise ReadygateError(f"cannot use {path} for the sandbox: {error.strerror}") from error
        held.callback((path / STATE_FILE).unlink, missing_ok=True)
        try:
            yield Workspace(path, held)
        except Exception:
            folder = path  # the error may point at a log in it
            raise
        finally:
            if folder is None:
                shutil.rmtree(path, ignore_errors=True)


def _claim(folder: Path, held: ExitStack) -> None:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    existing = [folder / name for name in _REPLACED_AT_START if os.path.lexists(folder / name)]
    if existing and not (folder / _LOCK_FILE).exists():
        raise ReadygateError(f"{existing[0]} was not made by a sandbox and would be overwritten: choose another --dir")
    lock = held.enter_context((folder / _LOCK_FILE).open("w"))
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise ReadygateError(f"another sandbox is running in {folder}") from None
    for path in existing:
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
    for name in ("config", "logs", "nats"):
        (folder / name).mkdir(mode=0o700)
