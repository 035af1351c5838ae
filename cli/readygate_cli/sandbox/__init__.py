"""A real local control plane with Readygate running on it, without containers and without root."""
