"""Makes a virtual environment with pip in it, also where Python comes without ensurepip, as Debian's and Ubuntu's do.

The Makefile runs this with whatever Python the machine has, so it uses the standard library alone.
"""

import hashlib
import os
import re
import subprocess
import sys
import tempfile
import venv
from pathlib import Path
from urllib.parse import urljoin
from urllib.request import urlopen

OLDEST_PYTHON = (3, 11)
PIP_WHEEL = "pip-25.2-py3-none-any.whl"
PIP_SHA256 = "6d67a2b4e7f14d8b31b8b52648866fa717f45a1eb70e83002f4331d07e953717"


def download_pip() -> bytes:
    page_url = os.environ.get("PIP_INDEX_URL", "https://pypi.org/simple").rstrip("/") + "/pip/"
    with urlopen(page_url, timeout=60) as page:
        link = re.search(rf'href="([^"#]*{re.escape(PIP_WHEEL)})[#"]', page.read().decode())
    if link is None:
        raise OSError(f"the package index does not list {PIP_WHEEL}")
    with urlopen(urljoin(page.url, link[1]), timeout=60) as download:
        wheel: bytes = download.read()
    if hashlib.sha256(wheel).hexdigest() != PIP_SHA256:
        raise OSError(f"{PIP_WHEEL} has the wrong checksum")
    return wheel


def main(folder: Path) -> None:
    if sys.version_info < OLDEST_PYTHON:
        sys.exit(f"Readygate needs Python 3.11 or later, and {sys.executable} is older. Try: make PYTHON=python3.11")
    python = folder / "bin" / "python"
    if python.exists() and (folder / "bin" / "pip").exists():
        return
    venv.create(folder, symlinks=True)
    if subprocess.run([python, "-m", "ensurepip", "--default-pip"], capture_output=True).returncode == 0:
        return
    with tempfile.TemporaryDirectory() as scratch:
        wheel = Path(scratch, PIP_WHEEL)
        try:
            wheel.write_bytes(download_pip())
        except (OSError, ValueError) as error:
            sys.exit(f"Cannot fetch pip ({error}). Install the packages python3-venv and ca-certificates.")
        subprocess.run(
            [python, wheel / "pip", "install", "--quiet", "--disable-pip-version-check", "--no-index", wheel],
            check=True,
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
