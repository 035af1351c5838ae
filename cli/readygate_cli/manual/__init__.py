"""A person's decisions. They go straight to the API server, so they work with every service down."""
