"""Adds routes and a config to a LangGraph project. Its code is read, never run, and no file is changed."""
