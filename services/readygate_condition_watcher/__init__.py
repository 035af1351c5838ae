"""Lists and watches, and publishes a small projection of each object when that projection changes."""
