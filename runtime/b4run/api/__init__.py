"""What apps declare, such as `Agent` and `Config`, and the interfaces that they can implement themselves."""
