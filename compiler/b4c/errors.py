"""Failures that are not the app's fault."""


class EnvironmentFault(Exception):
    """The command cannot do its work here. The message says why, and the exit status is 2."""
