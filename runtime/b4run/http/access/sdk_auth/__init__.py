"""Runs a `langgraph_sdk.Auth` that is given as `Config(auth=...)`."""
