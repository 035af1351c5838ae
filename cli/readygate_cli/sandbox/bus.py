"""nats-server with JetStream, and the users and permissions of `deploy/k8s/nats`."""

import json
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
_CLUSTER_CONFIG = """\
server_name: nats-{number}
cluster {{
  name: sandbox
  listen: "{address}"
  no_advertise: true
  authorization {{ user: route, password: "{password}" }}
  routes: {routes}
}}
"""


class Bus:
    def __init__(self, workspace: Workspace, program: Path, servers: int = 1) -> None:
        users = (deploy_tree() / "nats" / "users.conf").read_text()
        write_private(workspace.config / "users.conf", users)
        # nats-server parses a variable's value, and would take one that starts with a digit for a number.
        variables = {name: "p" + secrets.token_hex(16) for name in re.findall(r"\$(NATS_PASSWORD_[A-Z_]+)", users)}
        self.passwords = {
            name.removeprefix("NATS_PASSWORD_").lower().replace("_", "-"): password
            for name, password in variables.items()
        }
        self.launches: list[Launch] = []
        for number, membership in enumerate(_cluster_configs(workspace, servers) if servers > 1 else [""]):
            port, data = workspace.reserve_port(), workspace.folder / "nats" / (str(number) if membership else "")
            text = _CONFIG.format(address=f"{LOOPBACK}:{port}") + membership
            config = write_private(workspace.config / f"nats-{number}.conf", text)
            command: list[str | Path] = [program, "--config", config, "--store_dir", data]
            self.launches.append(Launch(NATS_SERVER, command, port, number, variables, data))
        self.url = ",".join(f"nats://{LOOPBACK}:{launch.port}" for launch in self.launches)

    def settings_for(self, service: str) -> dict[str, str]:
        if service not in self.passwords:
            return {}
        return {
            "READYGATE_NATS_URL": self.url,
            "READYGATE_NATS_USER": service,
            "READYGATE_NATS_PASSWORD": self.passwords[service],
            "READYGATE_STREAM_REPLICAS": str(len(self.launches)),
        }


def _cluster_configs(workspace: Workspace, servers: int) -> list[str]:
    password = secrets.token_hex(16)
    addresses = [f"{LOOPBACK}:{workspace.reserve_port()}" for _ in range(servers)]
    routes = json.dumps([f"nats://route:{password}@{address}" for address in addresses])
    return [
        _CLUSTER_CONFIG.format(number=number, address=address, password=password, routes=routes)
        for number, address in enumerate(addresses)
    ]
