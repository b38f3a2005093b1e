"""Semantic search of a LangGraph store, for `Config(graph_store={"index": ...})`."""

from .index import ItemIndex

__all__ = ["ItemIndex"]
