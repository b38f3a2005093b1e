"""The `langgraph` target: a bundle for LangGraph's own server."""
