import pytest

from readygate_cli.options import flags_after_command
from readygate_cli.output import console, table


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("--kubeconfig k -n a why pod/x", "why pod/x --kubeconfig k -n a"),
        ("--context=c -ojson -A status", "status --context=c -ojson -A"),
        ("-n a signal set x -n b", "signal set x -n a -n b"),
        ("-n a report -- test -n x", "report -n a -- test -n x"),
        ("why -n a pod/x", "why -n a pod/x"),
        ("-n a --version", "--version"),
    ],
)
def test_kubectls_flags_may_come_before_the_command(typed, meant):
    assert flags_after_command(typed.split()) == meant.split()


def test_a_piped_table_keeps_names_whole_and_text_as_text(capsys):
    console().print(table(["NAME", "WHY"], [["n" * 253, "[red]:smile:\x1b[2J"]]))
    assert capsys.readouterr().out.splitlines()[1].split() == ["n" * 253, r"[red]:smile:\x1b[2J"]
