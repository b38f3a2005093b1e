"""Reads the marker files that are not Python: `plan.md` and `SKILL.md`."""
