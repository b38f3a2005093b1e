"""The `server` target: a standalone HTTP server."""
