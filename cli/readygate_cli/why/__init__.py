"""`readygate why`: reads what a question needs from the API server, and prints the answer."""
