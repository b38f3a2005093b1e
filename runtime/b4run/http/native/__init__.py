"""b4c's own wire, the Agent Protocol."""
