"""One module for each part that a file can play in an app."""
