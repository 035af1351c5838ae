"""`readygate impact`: what rules would do to a cluster, before they are applied."""
