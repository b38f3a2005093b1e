"""Each module here gives one app to every target, and expects the same results from all."""

import pytest

from b4c_targets.target import target_names
from tests.support.apps import App
from tests.support.hosts import hosted


@pytest.fixture(scope="module", params=target_names())
def host(request, tmp_path_factory, scripted):
    """Serves the module's `FILES`, on top of its `FIXTURE`. `REFUSED_BY` names the targets that cannot."""
    module = request.module
    app = App(tmp_path_factory.mktemp("app") / "root", module.FILES, getattr(module, "FIXTURE", None))
    if request.param in getattr(module, "REFUSED_BY", ()):
        assert "B4_E1005" in app.b4c("build", "--target", request.param, status=1).stderr
        pytest.skip("the target refuses the app, as it should")
    with hosted(app, request.param, scripted.env) as running:
        yield running
