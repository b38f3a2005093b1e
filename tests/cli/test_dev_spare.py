"""`b4c dev` imports libraries ahead of a save, and the app gets what a plain start would give it."""

import os
import signal

import pytest

from tests.support.dev import Dev
from tests.support.processes import is_alive
from tests.support.server import until

LIBRARY = """
import os, sys
IS_WARM = "b4_manifest" not in sys.modules
WORD = os.environ.get("WORD")
{}
if IS_WARM:
    open(os.environ["SPARES"], "a").write(f"{{os.getpid()}} ")
"""


class Project:
    """An app with one workflow, and a folder of installed packages."""

    def __init__(self, make_app, folder):
        self.app, self.folder = make_app({}), folder
        self.spares, self.taken = folder / "spares", 0
        self.spares.touch()
        path = f"{folder}/site-packages:{folder}/editable"
        self.env = {"PYTHONPATH": path, "SPARES": str(self.spares)}
        self.install("heavy", LIBRARY.format(""))

    def install(self, name, source, where="site-packages"):
        (self.folder / where).mkdir(exist_ok=True)
        (self.folder / where / f"{name}.py").write_text(source)

    def save(self, top, expression):
        source = f"import os, sys\n{top}\ndef workflow(state: dict):\n    return {expression}\n"
        self.app.write({"src/app/w/index.py": source})

    def spare(self):
        """Waits until one more spare has imported `heavy`, and gives its process id."""
        until(lambda: len(self.spares.read_text().split()) > self.taken)
        pids = self.spares.read_text().split()
        self.taken = len(pids)
        return int(pids[-1])


@pytest.fixture
def project(make_app, tmp_path):
    return Project(make_app, tmp_path)


def answer(dev):
    return dev.wait("/w#workflow")


def test_libraries_are_warm_through_mistakes_and_the_apps_own_code_is_not(project):
    project.install("mine", "VALUE = 1", "editable")
    project.install("plugin", "from mine import VALUE")
    top, result = "import mine, plugin, heavy", "[heavy.IS_WARM, mine.VALUE, plugin.VALUE, os.getpid()]"
    project.save(top, result)
    with Dev(project.app, project.env) as dev:
        assert answer(dev)[:3] == [False, 1, 1]
        spare = project.spare()
        project.save("x = (", result)
        assert answer(dev)[:3] == [False, 1, 1]
        project.install("mine", "VALUE = 22", "editable")
        project.save(top, result)
        assert answer(dev) == [True, 22, 22, spare]

        project.spare()
        project.save(f"{top}\n1 / 0", result)
        assert answer(dev)[3] == spare
        assert dev.log.count("Traceback") == 1
        assert "b4c/dev" not in dev.log

        project.spare()
        project.save(top, result)
        assert answer(dev)[:3] == [True, 22, 22]
        assert "afresh" not in dev.log

        os.kill(project.spare(), signal.SIGKILL)
        project.save(top, "heavy.IS_WARM")
        assert answer(dev) is False

        spare = project.spare()
        dev.process.kill()
        until(lambda: not is_alive(spare))


def test_a_library_sees_the_variables_that_the_app_sets_first(project):
    result = "[heavy.WORD, heavy.IS_WARM]"
    project.save("import heavy", result)
    with Dev(project.app, project.env) as dev:
        assert answer(dev) == [None, False]
        top = "os.environ['WORD'] = os.environ.get('WORD', 'un') + 'set'\nimport heavy"
        for is_warm in (False, True):
            project.spare()
            project.save(f"{top}  # {is_warm}", result)
            assert answer(dev) == ["unset", is_warm]

        project.spare()
        project.app.write({".env": "WORD=re"})
        assert answer(dev) == ["reset", False]

        top = "import heavy\nos.environ['WORD'] = os.urandom(8).hex()"  # no spare can foresee it
        for is_warm in (False, True):
            project.spare()
            project.save(f"{top}  # {is_warm}", result)
            assert answer(dev) == ["re", is_warm]

        spare = project.spare()
        dev.process.send_signal(signal.SIGINT)
        assert dev.process.wait() == 0
        assert not is_alive(spare)
        assert "Traceback" not in dev.log


def test_a_patch_an_upgrade_and_a_module_of_the_same_name_take_effect(project):
    project.install("base", "LIMIT = 1")
    project.install("user", "from base import LIMIT")
    project.install("plugin", "import base\nbase.has_plugin = True")
    result = "[user.LIMIT, heavy.IS_WARM, hasattr(base, 'has_plugin')]"
    project.save("import base, user, plugin, heavy", result)
    with Dev(project.app, project.env) as dev:
        assert answer(dev) == [1, False, True]
        project.spare()
        project.save("import base, user, heavy", result)
        assert answer(dev) == [1, False, False]

        top = "import base\nbase.LIMIT = {}\nimport user, heavy"
        for limit, is_warm in ((2, False), (3, True)):
            project.spare()
            project.save(top.format(limit), result)
            assert answer(dev) == [limit, is_warm, False]

        project.spare()
        project.install("heavy", LIBRARY.format("VERSION = 2"))
        project.save(top.format(3), "heavy.VERSION")
        assert answer(dev) == 2

        project.spare()
        project.app.write({"src/heavy.py": "VERSION = 'first'"})
        project.app.write({"src/heavy.py": "VERSION = 'own'"})
        assert answer(dev) == "own"

        project.save("import missing", "missing.VERSION")
        assert answer(dev) == "own"
        project.install("missing", "VERSION = 'installed'")
        assert answer(dev) == "installed"


def test_a_librarys_late_import_is_warm_and_a_functions_is_left_to_it(project):
    project.install("heavy", LIBRARY.format("def load():\n    import lazy\n    return lazy.IS_WARM"))
    project.install("lazy", LIBRARY.format(""))
    project.install("late", LIBRARY.format(""))
    top = "import heavy\nfrom concurrent.futures import ThreadPoolExecutor"
    lazy = "ThreadPoolExecutor().submit(heavy.load).result()"
    result = f"[{lazy}, os.environ.update(WORD='call') or __import__('late').WORD]"
    project.save(top, result)
    with Dev(project.app, project.env) as dev:
        spare = project.spare()
        assert answer(dev) == [False, "call"]
        assert project.spare() == spare
        project.save(f"{top}  # again", result)
        assert answer(dev) == [True, "call"]
