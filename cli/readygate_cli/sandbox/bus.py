"""nats-server with JetStream, and the users and permissions of `deploy/k8s/nats`."""

import re
import secrets
from pathlib import Path

from readygate_cli.deploy_tree import deploy_tree
from readygate_cli.sandbox.supervisor import Launch
from readygate_cli.sandbox.workspace import LOOPBACK, Workspace, write_private

NATS_SERVER = "nats-server"

_CONFIG = """\
listen: "{address}"
jetstream {{ max_memory_store: 2GB, max_file_store: 2GB }}
include "users.conf"
"""


class Bus:
    def __init__(self, workspace: Workspace, program: Path) -> None:
        port, data = workspace.reserve_port(), workspace.folder / "nats"
        users = (deploy_tree() / "nats" / "users.conf").read_text()
        write_private(workspace.config / "users.conf", users)
        config = write_private(workspace.config / "nats.conf", _CONFIG.format(address=f"{LOOPBACK}:{port}"))
        # nats-server parses a variable's value, and would take one that starts with a digit for a number.
        variables = {name: "p" + secrets.token_hex(16) for name in re.findall(r"\$(NATS_PASSWORD_[A-Z_]+)", users)}
        self.url = f"nats://{LOOPBACK}:{port}"
        self.passwords = {
            name.removeprefix("NATS_PASSWORD_").lower().replace("_", "-"): password
            for name, password in variables.items()
        }
        command: list[str | Path] = [program, "--config", config, "--store_dir", data]
        self.launch = Launch(NATS_SERVER, command, port, environment=variables, data=data)

    def settings_for(self, service: str) -> dict[str, str]:
        if service not in self.passwords:
            return {}
        return {
            "READYGATE_NATS_URL": self.url,
            "READYGATE_NATS_USER": service,
            "READYGATE_NATS_PASSWORD": self.passwords[service],
        }
