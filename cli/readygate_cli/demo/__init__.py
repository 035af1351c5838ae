"""`readygate demo`: three scenes on a sandbox, with every outcome read back from the API server."""
