"""The Kubernetes API, spoken as raw JSON."""

from readygate.kube.client import Kube, connect
from readygate.kube.errors import ApiError
from readygate.kube.listwatch import ListWatch
from readygate.kube.resources import Resource

__all__ = ["ApiError", "Kube", "ListWatch", "Resource", "connect"]
