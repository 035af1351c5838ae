"""Makes each node's taints match its verdict."""
