"""The conventions that b4c recognises, but that no target serves."""

FEATURES = dict.fromkeys(
    ("schedule",),
    "This version of b4c does not have it. The app runs without it.",
)
