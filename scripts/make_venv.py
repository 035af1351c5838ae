"""Makes a virtual environment with pip in it, also where Python comes without ensurepip, as Debian's and Ubuntu's do.

The Makefile runs this with whatever Python the machine has, so it uses the standard library alone.
"""

import subprocess
import sys
import tempfile
import venv
from pathlib import Path

OLDEST_PYTHON = (3, 11)


def fetch_pip(work: Path) -> Path:
    """The distribution's own wheel of pip. With its state in `work`, apt needs no root."""
    for folder in ("lists/partial", "cache/archives/partial"):
        (work / folder).mkdir(parents=True)
    (work / "apt.conf").write_text(
        f'#clear APT::Update;\nDir::State::Lists "{work}/lists";\nDir::Cache "{work}/cache";\n'
    )
    apt = ["apt-get", "-qq", "-c", "apt.conf"]
    subprocess.run([*apt, "update"], cwd=work, capture_output=True)  # one broken source fails it, and need not matter
    subprocess.run([*apt, "download", "python3-pip-whl"], cwd=work, capture_output=True, check=True)
    subprocess.run(["dpkg", "-x", *work.glob("*.deb"), "unpacked"], cwd=work, check=True)
    (wheel,) = work.glob("unpacked/**/pip-*.whl")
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
        try:
            wheel = fetch_pip(Path(scratch))
        except (OSError, ValueError, subprocess.CalledProcessError) as error:
            sys.exit(f"Cannot fetch pip ({error}). Install the package python3-venv.")
        subprocess.run(
            [python, wheel / "pip", "install", "--quiet", "--disable-pip-version-check", "--no-index", wheel],
            check=True,
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
