"""The conventions that b4c recognises, but that no target serves."""

_NOT_BUILT = "This version of b4c does not have it."

# Leaving out a gate would open what it guards.
GATES = dict.fromkeys(
    ("middleware", "thread_access"), f"{_NOT_BUILT} Guard the server from outside, and remove the file."
)
OTHERS = dict.fromkeys(
    ("lifespan", "memory", "schedule", "toolsets"), f"{_NOT_BUILT} The app runs without it."
)
