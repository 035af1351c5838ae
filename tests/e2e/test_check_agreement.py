"""`readygate check` against the API server, through kubectl, which is how users' YAML gets there."""

import re
from pathlib import Path

import yaml

from tests.harness.in_process import run_in_process
from tests.harness.manifest_cases import CASES
from tests.harness.sandbox import has_kubernetes

EXAMPLES = Path(__file__).parents[2] / "examples"
NOT_SERVED = (
    "karpenter.sh/",
    "jobset.x-k8s.io/",
    "leaderworkerset.x-k8s.io/",
    "kubeflow.org/",
    "ray.io/",
    "kustomize.config.k8s.io/",
)


def test_check_refuses_what_the_api_server_does(cluster, tmp_path):
    for number, (text, _) in enumerate(CASES.values()):
        (tmp_path / f"case-{number}.yaml").write_text(text)

    def refused(output):
        return {list(CASES)[int(number)] for number in re.findall(r"case-(\d+)\.yaml", output)}

    findings = run_in_process("check", "-f", tmp_path, "-o", "json").json["findings"]
    # Alone, each would be made. Together they share names, which a dry run does not mind.
    by_check = refused(" ".join(each["file"] for each in findings if each["level"] == "error"))

    def is_refused(number):
        return cluster.kubectl("create", "--dry-run=server", "-f", tmp_path / f"case-{number}.yaml").returncode

    by_server = {
        case for case, code in zip(CASES, cluster.in_parallel(is_refused, range(len(CASES))), strict=True) if code
    }
    assert by_server == by_check == {case for case, (_, field) in CASES.items() if field}


def test_every_example_passes_check_and_a_dry_run(cluster):
    files = sorted(EXAMPLES.rglob("*.yaml"))
    for file in files:
        result = run_in_process("check", "--strict", "-f", file)
        assert result.returncode == 0, result.stdout
    documents = [each for file in files for each in yaml.safe_load_all(file.read_text()) if each]
    not_served = NOT_SERVED if has_kubernetes((1, 34)) else (*NOT_SERVED, "resource.k8s.io/")
    served = [each for each in documents if not each["apiVersion"].startswith(not_served)]
    for namespace in {each["metadata"].get("namespace", "default") for each in served} - cluster.names("Namespace"):
        cluster.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}})
    result = cluster.kubectl("apply", "--server-side", "--dry-run=server", "-f", "-", stdin=yaml.safe_dump_all(served))
    assert (result.returncode, len(result.stdout.splitlines())) == (0, len(served)), result.stderr
