"""What Readygate's services and its command have in common."""

__version__ = "0.1.0"
