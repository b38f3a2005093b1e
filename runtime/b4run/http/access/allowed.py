"""What the handlers of a `langgraph_sdk.Auth` allow a caller."""

from collections.abc import Mapping
from typing import Any


class Allowed:
    """The answer where no handler was asked. A handler's answer is a `Filter`."""

    is_handled = False

    def matches(self, metadata: Mapping[str, Any]) -> bool:
        return True

    def json_fragment(self) -> str:
        """Text that is in the JSON of all metadata that matches, so that a database can leave the rest."""
        return ""

    def permits(self, metadata: Mapping[str, Any], is_own: bool) -> bool:
        """A handler's filter replaces the rule on owners, whose verdict is `is_own`."""
        return self.matches(metadata) if self.is_handled else is_own
