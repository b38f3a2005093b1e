"""Emitters: each maps the IR to the files of one kind of deployable."""
