"""The `readygate` command."""
