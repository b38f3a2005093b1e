"""`memory.py`: typed records that outlast a thread, with `remember`, `recall` and an index in the prompt."""
