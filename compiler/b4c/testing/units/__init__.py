"""Harnesses for one part of an app at a time."""
