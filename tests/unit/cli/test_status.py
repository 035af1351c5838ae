"""What `status` writes to a terminal and to a pipe."""

import os
import pty
import re
import shlex
import sys
from contextlib import suppress
from dataclasses import replace

import pytest

from readygate.api.names import MANAGED_LABEL
from readygate.api.tenant import TenantStatus
from readygate.events.facts import NamespaceFact
from readygate.events.project import project_pod, project_tenant
from readygate.explain import World, overview
from readygate.explain.world import ServiceHealth
from readygate.kube import ApiError
from readygate_cli.options import Format, cluster_flags
from readygate_cli.status.display import Display
from readygate_cli.status.watch import watch
from tests.harness import objects

CLEAR = "\x1b[2J"
COLOUR = re.compile(r"\x1b\[(\d+;)*[39]\d")


def seen(state):
    return overview(World(health={"gate-releaser": ServiceHealth(state)}), 0)


async def watched(monkeypatch, ends, looks, form=None, **variables):
    """All that is written while it makes these looks. `ends` are those of a pty or a pipe."""
    remaining, written = list(looks), b""

    async def look():
        if not remaining:
            raise EOFError
        if isinstance(found := remaining.pop(0), ApiError):
            raise found
        return found

    with monkeypatch.context() as patch, os.fdopen(ends[1], "w") as stream:
        for name in ("NO_COLOR", "FORCE_COLOR", "TTY_COMPATIBLE"):
            patch.delenv(name, raising=False)
        for name, value in {"TERM": "xterm", **variables}.items():
            patch.setenv(name, value)
        patch.setattr(sys, "stdout", stream)
        patch.setattr(sys, "stderr", stream)
        display = Display(form, watch=True)
        with pytest.raises(EOFError):
            await watch(look, display.show, display.redraws, 0)
    with suppress(OSError):  # how a pty says that it has ended
        while chunk := os.read(ends[0], 65536):
            written += chunk
    os.close(ends[0])
    return written.decode()


@pytest.mark.parametrize(("variables", "is_coloured"), [({}, True), ({"NO_COLOR": "1"}, False)])
async def test_each_look_replaces_the_last_on_a_terminal(monkeypatch, variables, is_coloured):
    text = await watched(monkeypatch, pty.openpty(), map(seen, ("Healthy", "Healthy", "Down")), **variables)
    screens = text.split(CLEAR)[1:]
    assert [re.findall("Healthy|Down", screen) for screen in screens] == [["Healthy"], ["Healthy"], ["Down"]]
    assert bool(COLOUR.search(text)) == is_coloured


async def test_a_failed_look_leaves_the_last_screen_and_says_so(monkeypatch):
    text = await watched(monkeypatch, pty.openpty(), [seen("Healthy"), ApiError(503, "away"), seen("Down")])
    _, first, second = text.split(CLEAR)
    assert re.search("Healthy.*out of date", first, re.DOTALL) and "out of date" not in second


@pytest.mark.parametrize(("opener", "form"), [(os.pipe, None), (pty.openpty, Format.JSON)])
async def test_a_pipe_or_a_document_gets_only_changes_and_no_escapes(monkeypatch, opener, form):
    text = await watched(monkeypatch, opener(), map(seen, ("Healthy", "Healthy", "Down")), form)
    assert re.findall("Healthy|Down", text) == ["Healthy", "Down"]
    assert "\x1b" not in text


def test_the_command_that_it_suggests_reaches_the_same_cluster(capsys):
    pod = project_pod(objects.pod("a", "ns", gates=["readygate.dev/tenant"]))
    Display(None, flags=cluster_flags(None, "my prod")).show(overview(World(pods={pod.key: pod}), 0))
    command = capsys.readouterr().out.splitlines()[-1].partition(": ")[2]
    assert shlex.split(command) == ["readygate", "why", "pod/a", "-n", "ns", "--context", "my prod"]


def test_queued_is_the_tenants_own_figure_unless_only_some_of_its_namespaces_are_asked_about():
    pods = [project_pod(objects.pod(name, name, gates=["readygate.dev/tenant"])) for name in ("a", "b")]
    spaces = {name: NamespaceFact(name=name, labels={MANAGED_LABEL: "true"}) for name in ("a", "b")}
    tenant = objects.tenant("team", "a")
    tenant["spec"]["namespaceSelector"] = {"matchLabels": {MANAGED_LABEL: "true"}}
    world = World(
        pods={pod.key: pod for pod in pods},
        namespaces=spaces,
        tenants={"team": project_tenant(tenant)},
        tenant_statuses={"team": TenantStatus(queued=7)},
    )
    assert [overview(world, 0, namespace).tenants[0].queued for namespace in ("", "a")] == [7, 1]
    assert overview(replace(world, namespaces={"a": spaces["a"]}), 0, "a").tenants[0].queued == 7
