"""`python -m b4run.memory_admin`, which is what `b4c memory` runs."""
