"""A model of kube-scheduler's filters (1.31 to 1.34), and gang packing on top of it. Pure: no I/O and no clock.

`parse` turns raw objects into `types`; `cluster.Cluster` holds them; `fit.explain` judges one pod, and
`packing.pack` a group. Nothing is imported here, so that a service pays only for what it uses.
"""
