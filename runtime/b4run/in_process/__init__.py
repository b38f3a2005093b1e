"""Requests from the app's code to its own server, with no socket, as whoever that code runs for."""
