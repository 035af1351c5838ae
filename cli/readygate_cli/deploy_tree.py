"""The manifests of `deploy/k8s`, which the wheel carries as `readygate_cli/k8s`."""

from pathlib import Path
from typing import Any

import yaml

from readygate.errors import ReadygateError

_PACKAGE = Path(__file__).parent


def deploy_tree() -> Path:
    for folder in (_PACKAGE / "k8s", _PACKAGE.parent.parent / "deploy" / "k8s"):
        if folder.is_dir():
            return folder
    raise ReadygateError(f"the manifests are missing from {_PACKAGE}: install Readygate again")


def load_manifests(*parts: str) -> list[dict[str, Any]]:
    """The objects in the named files and folders of the tree, in that order."""
    files: list[Path] = []
    for part in parts:
        path = deploy_tree() / part
        files += [path] if path.suffix else sorted(path.glob("*.yaml"))
    return [document for file in files if file.name != "kustomization.yaml" for document in read_documents(file)]


def read_documents(file: Path) -> list[Any]:
    loader = yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader
    return [document for document in yaml.load_all(file.read_bytes(), loader) if document]
