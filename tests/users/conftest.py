from tests.runtime.conftest import bundle, server
from tests.stores.conftest import postgres, url

__all__ = ["bundle", "postgres", "server", "url"]
