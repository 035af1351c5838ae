"""The tutorial's commands, as a reader would type them."""

import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def as_pattern(line):
    return ".*".join(r"\s+".join(map(re.escape, part.split())) for part in line.split("…"))


def test_every_command_works_and_prints_what_the_tutorial_shows(cluster, tmp_path):
    programs = [Path(sys.executable).parent, Path(cluster.sandbox.state()["kubectl"]).parent, os.environ["PATH"]]
    environment = os.environ | {
        "KUBECONFIG": cluster.kubeconfig,
        "KUBECACHEDIR": str(tmp_path),
        "PATH": os.pathsep.join(map(str, programs)),
    }
    blocks = re.findall(
        r"^```(sh|text)\n(.*?)^```", (ROOT / "docs/tutorial.md").read_text(encoding="utf-8"), re.M | re.S
    )
    assert len(blocks) > 10
    printed = ""
    for language, text in blocks:
        if language == "sh":
            result = subprocess.run(["sh", "-ec", text], cwd=ROOT, env=environment, capture_output=True, text=True)
            printed = result.stdout
            print(printed)
            assert result.returncode == 0, f"{text}\n{result.stderr}"
        else:
            for line in text.splitlines():
                assert re.search(as_pattern(line), printed), f"{line!r} is not in:\n{printed}"
