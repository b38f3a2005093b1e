"""Runs the stages in order, with a cache and worker processes, and places their findings in the sources."""
