"""The one place that reads users' files, however they were saved."""

from readygate_cli.manifests.documents import Document, FieldPath, read_documents
from readygate_cli.manifests.sources import MANIFEST_LIMIT, SNAPSHOT_LIMIT, Source, UnreadableError, find_sources

__all__ = [
    "MANIFEST_LIMIT",
    "SNAPSHOT_LIMIT",
    "Document",
    "FieldPath",
    "Source",
    "UnreadableError",
    "find_sources",
    "read_documents",
]
