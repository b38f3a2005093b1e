"""Finds an app's files, and the part that each plays, from their names alone."""
