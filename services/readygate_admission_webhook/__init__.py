"""Adds gates to new pods and taints to new nodes, and refuses conflicting rules. It needs no bus."""
