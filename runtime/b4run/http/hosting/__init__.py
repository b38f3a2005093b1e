"""Runs the ASGI app: on uvicorn or on another host, and beside the app's own `api.py`."""
