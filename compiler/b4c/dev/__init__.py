"""`b4c dev`. This process owns the port and relays each connection to the current server, a child."""
