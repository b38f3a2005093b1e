"""The public Python names: what the API page describes, and what the compatibility tests hold still."""

import importlib

# With None, all of `__all__` is public.
PUBLIC: dict[str, list[str] | None] = {
    "b4c.evals": None,
    "b4c.testing": None,
    "b4run": None,
    "b4run.client": None,
    "b4run.errors": ["StoreError"],
    "b4run.memory": None,
    "b4run.memory.conformance": None,
    "b4run.permissions": ["Denied"],
    "b4run.sandbox": None,
    "b4run.sandbox.conformance": None,
    "b4run.sandbox.testing": None,
    "b4run.stores": None,
    "b4run.stores.conformance": None,
    "b4run.stores.memories.sqlite": ["SqliteMemories"],
    "b4run.stores.sqlite": ["SqliteStore"],
    "b4run.workspace": None,
}

# The rest of these classes' members serve the harnesses, and may change.
PUBLIC_MEMBERS = {
    "LoadedApp": ("workspace", "workspace_of", "module"),
    "ProtocolClient": ("__init__", "acting_as", "add_fixtures"),
    "WorkspaceFs": ("read_file", "read_binary_file", "write_file", "list_dir"),
}


def list_public_names(module: str) -> list[str]:
    return PUBLIC.get(module) or sorted(importlib.import_module(module).__all__)
