"""`readygate report`: turns a check into a node condition, or a Signal."""
