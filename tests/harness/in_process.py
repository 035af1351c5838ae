"""The `readygate` command without the half second that a new interpreter costs."""

import io
import json
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from unittest.mock import patch

import pytest

from readygate_cli.main import main


@dataclass
class Result:
    returncode: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout or pytest.fail(f"it printed no document, but: {self.stderr}"))


def run_in_process(*arguments, stdin=b""):
    stdout, stderr = io.StringIO(), io.StringIO()
    standard_input = io.TextIOWrapper(io.BytesIO(stdin.encode() if isinstance(stdin, str) else stdin))
    with (
        patch.multiple(sys, argv=["readygate", *map(str, arguments)], stdin=standard_input),
        redirect_stdout(stdout),
        redirect_stderr(stderr),
        pytest.raises(SystemExit) as ended,
    ):
        main()
    return Result(ended.value.code or 0, stdout.getvalue(), stderr.getvalue())
