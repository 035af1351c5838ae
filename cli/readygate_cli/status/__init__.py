"""`readygate status`."""
