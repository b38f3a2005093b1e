"""Sandboxes: a thread's own files, processes and network, for `Config(sandbox=...)`."""
