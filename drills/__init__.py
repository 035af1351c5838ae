"""Fault drills: traffic and faults on a sandbox, and a checker that watches only the API server."""
