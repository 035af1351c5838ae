"""Putting Readygate on a cluster, and taking it off."""
