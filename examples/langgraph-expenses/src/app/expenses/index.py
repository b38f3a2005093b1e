from expenses.graph import graph

__all__ = ["graph"]

# Any caller can set these. Remove those that only the server may set.
client_context = ["currency"]
