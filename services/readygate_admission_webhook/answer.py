"""An admission decision, and its form on the wire."""

import base64
from collections.abc import Mapping
from dataclasses import dataclass, field
from http import HTTPStatus

import orjson

from readygate.events.project import Raw
from readygate.kube.client import Json


@dataclass
class Answer:
    patch: list[Json] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    refusal: str = ""
    tainted_for: list[str] = field(default_factory=list)  # rules
    code: int = HTTPStatus.FORBIDDEN

    def set(self, path: str, value: object) -> None:
        self.patch.append({"op": "add", "path": path, "value": value})

    def update_metadata(self, raw: Raw, section: str, changes: Mapping[str, str | None]) -> None:
        """Sets labels or annotations, and removes those that are None."""
        before = raw["metadata"].get(section) or {}
        after = {key: value for key, value in {**before, **changes}.items() if value is not None}
        if after != before:
            self.set(f"/metadata/{section}", after)

    @property
    def result(self) -> str:
        return "refused" if self.refusal else "changed" if self.patch else "unchanged"

    def to_review(self, uid: str) -> Json:
        response: Json = {"uid": uid, "allowed": not self.refusal, "warnings": self.warnings}
        if self.refusal:
            response["status"] = {"code": self.code, "message": self.refusal}
        elif self.patch:
            response |= {"patchType": "JSONPatch", "patch": base64.b64encode(orjson.dumps(self.patch)).decode()}
        return {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}
