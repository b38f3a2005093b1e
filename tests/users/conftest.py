from tests.stores.conftest import postgres, url

__all__ = ["postgres", "url"]
