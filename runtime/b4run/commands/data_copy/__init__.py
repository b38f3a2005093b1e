"""`python -m b4run.commands.data_copy`, which is what `b4c data copy` runs: from SQLite into Postgres, row for row."""
