"""A model of kube-scheduler's filters (1.31 to 1.34), and gang packing on top of it. Pure: no I/O and no clock."""
