"""The `edge` target: a Starlette app for hosts with a read-only disk and short-lived processes."""
