import pytest

pytest.register_assert_rewrite(*(f"{__name__}.{name}" for name in ("app_chart", "provider", "sandbox_chart")))
