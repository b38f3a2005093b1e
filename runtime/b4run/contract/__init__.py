"""What build time and start-up share: codes, providers, schema normalisation and option rules.

Nothing here may import LangChain, LangGraph or pydantic: the compiler loads it on every build.
"""

__version__ = "0.1.0"
