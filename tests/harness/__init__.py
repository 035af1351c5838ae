"""What end-to-end tests stand on. `Cluster`, in cluster.py, is the place to start."""
