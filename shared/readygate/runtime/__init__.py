"""What every service process needs around its decisions: settings, logs, health, leases and write queues."""
