"""JSON schemas that equal pydantic's. Whatever is not listed here as known is deferred."""
