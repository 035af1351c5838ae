"""Rows that drive the services through the bus alone, with more than an API server here could send."""
