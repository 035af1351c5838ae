"""A read-only, live web page of what is held, and why."""
