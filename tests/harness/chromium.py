"""Headless Chromium: the machine's own, or else Debian's, which is installed on first use."""

import os
import shutil
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import expect, sync_playwright
from rich.console import Console

from readygate_cli.sandbox.fetch import FetchError, fetch_once, private_apt, run_step

PACKAGES = ["chromium", "fonts-dejavu-core"]
INSTALL = ["install", "--yes", "--no-install-recommends", *PACKAGES]
NO_TRAFFIC_OF_ITS_OWN = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]
PATIENCE_MS = 30_000

_LAUNCHER = """\
#!/bin/sh
root="$(dirname "$(dirname "$0")")"
export LD_LIBRARY_PATH="{libraries}"
export FONTCONFIG_FILE="$root/fonts.conf"
exec "$root/usr/lib/chromium/chromium" "$@"
"""
_FONTS = """\
<fontconfig>
  <dir prefix="relative">usr/share/fonts</dir><dir>/usr/share/fonts</dir><cachedir prefix="xdg">fontconfig</cachedir>
</fontconfig>
"""


def find_chromium():
    found = map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))
    if program := os.environ.get("READYGATE_TEST_CHROMIUM") or next(filter(None, found), None):
        return program
    try:
        if os.geteuid() != 0:
            return fetch_once("chromium", unpack_with_libraries, Console(stderr=True)) / "chromium"
        run_step(["apt-get", "update"], Path("/"), check=False)
        run_step(["env", "DEBIAN_FRONTEND=noninteractive", "apt-get", *INSTALL], Path("/"))
        return "/usr/bin/chromium"
    except FetchError as error:
        raise AssertionError(
            f"the dashboard's tests need Chromium, and it could not be installed ({error}). Install the package "
            "chromium, or set READYGATE_TEST_CHROMIUM to the path of Chromium or Chrome."
        ) from None


def unpack_with_libraries(work, _report):
    """Debian's package, and whatever it needs that the machine lacks, without root."""
    run_step([*private_apt(work), "-o", "Debug::NoLocking=1", "--download-only", *INSTALL], work)
    root = work / "prefix"
    for package in work.glob("cache/archives/*.deb"):
        run_step(["dpkg", "-x", str(package), str(root)], work)
    if not (root / "usr/lib/chromium/chromium").exists():
        raise FetchError("this system's package chromium does not hold the browser itself")
    folders = sorted({library.parent.relative_to(root) for library in root.rglob("lib*.so*")})
    (root / "fonts.conf").write_text(_FONTS)
    (root / "bin").mkdir(exist_ok=True)
    launcher = root / "bin" / "chromium"
    launcher.write_text(_LAUNCHER.format(libraries=":".join(f"$root/{folder}" for folder in folders)))
    launcher.chmod(0o755)
    return root


@contextmanager
def chromium():
    """Playwright runs an event loop in this thread: leave the block before an async test runs."""
    program = find_chromium()
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=["--disable-gpu", *NO_TRAFFIC_OF_ITS_OWN])
        try:
            yield browser
        finally:
            browser.close()


@contextmanager
def checked_page(browser, **options):
    """A page on which any script error, or anything that the security policy blocks, fails the test."""
    faults = []
    with browser.new_context(**{"viewport": {"width": 1360, "height": 900}, **options}) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("console", lambda line: line.type == "error" and faults.append(line.text))
        yield page
    assert not [fault for fault in faults if not fault.startswith("Failed to load resource")]
