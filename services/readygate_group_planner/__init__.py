"""Queues gangs, picks a domain and nodes for each, and reserves the room.

`planner.Planner` is the core: it takes facts and a time, and does no I/O. `shell` carries out what it wants.
"""
