"""Judges nodes against rules and pods against policies, and owns the timers."""
