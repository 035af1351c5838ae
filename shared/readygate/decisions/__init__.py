"""Decisions that more than one service, or a command, must make alike. Each is a pure function of facts and a time."""
