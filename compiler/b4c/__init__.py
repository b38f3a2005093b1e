"""The b4c compiler. Its public surface is the `b4c` command; apps import `b4run`."""
