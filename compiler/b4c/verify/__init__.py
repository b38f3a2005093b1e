"""The checks of `b4c verify`."""
