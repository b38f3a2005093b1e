"""Plumbing that knows nothing of agents: JSON, logs, times, worker threads and shutting down."""
