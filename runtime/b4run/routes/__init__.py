"""Turns each kind of route into a LangGraph graph. Nothing here knows about HTTP or thread records."""

from .load import load_programs, load_services
from .params import read_params, run_context
from .program import Program, read_state
from .scope import Scope, run_config

__all__ = [
    "Program",
    "Scope",
    "load_programs",
    "load_services",
    "read_params",
    "read_state",
    "run_config",
    "run_context",
]
