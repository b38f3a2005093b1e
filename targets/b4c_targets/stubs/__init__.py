"""What `b4c typegen` writes among the app's sources. It is not a target: nothing here is deployed."""

from .emit import STUB_NAMES, emit_stubs

__all__ = ["STUB_NAMES", "emit_stubs"]
