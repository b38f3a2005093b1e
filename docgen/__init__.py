"""The maintainers' tools for the manual: its generated pages and its site. They are not in the wheel."""
