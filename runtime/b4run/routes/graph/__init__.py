"""A `graph` route: the app's own LangGraph graph."""
