"""`Config(auth=...)`: what the build and the start refuse, and what a bundle requires."""

import pytest

from b4run import Jwt
from b4run.api.config_rules import check_config
from b4run.errors import redact
from tests.support import forks
from tests.support.apps import clean_environment
from tests.support.compiler import WORKFLOW, diagnostics, emitted

BOTH = "issuer='i', audience='a'"


def files(auth):
    header = (
        "import os\nfrom b4run import Config, Jwt\nfrom json import loads as made\ndef who(request): ...\n"
    )
    return {"src/app/a/index.py": WORKFLOW, "b4_config.py": f"{header}config = Config(auth={auth})\n"}


@pytest.mark.parametrize(
    ("auth", "message"),
    [
        ("'hunter2'", "`auth` cannot be a str"),
        ("Jwt()", "neither"),
        ("Jwt(secret=None)", "neither"),
        ("Jwt(secret=' ')", "`auth.secret` is empty"),
        ("Jwt(secret='hunter2')", "shorter than 32 bytes"),
        ("Jwt(secret=b'hunter2')", "must be a string"),
        ("Jwt(secret='-----BEGIN PUBLIC KEY-----hunter2')", "not a shared secret"),
        (f"Jwt(secret='hunter2', jwks_url='https://id.test', {BOTH})", "both"),
        ("Jwt(jwks_url='https://id.test', issuer='i')", "needs `audience`"),
        ("Jwt(jwks_url='https://id.test', issuer='i', audience='')", "`auth.audience` is empty"),
        (f"Jwt(jwks_url='http://id.test/?hunter2', {BOTH})", "https://"),
        (f"Jwt(jwks_url='http://127.0.0.1.id.test', {BOTH})", "https://"),
        (f"Jwt(jwks_url='https://id.test:port', {BOTH})", "https://"),
    ],
)
def test_the_build_and_the_start_refuse_the_same(make_app, auth, message):
    for (found,) in (diagnostics(make_app(files(auth))), check_config({"auth": eval(auth, {"Jwt": Jwt})})):
        assert message in found.message + found.hint and "hunter2" not in found.message + found.hint


@pytest.mark.parametrize(
    ("auth", "message"),
    [
        ("Jwt(os.environ['S'])", "by position"),
        ("Jwt(secrett=os.environ['S'])", "Did you mean `secret`?"),
        ("Jwt(jwks_url=os.environ['U'], audience='a')", "needs `issuer`"),
    ],
)
def test_what_the_compiler_can_tell_about_computed_settings(make_app, auth, message):
    (found,) = diagnostics(make_app(files(auth)))
    assert message in found.message + found.hint and found.line == 5


@pytest.mark.parametrize(
    ("auth", "needs_pyjwt"),
    [
        ("Jwt(secret=os.environ['S'])", True),
        ("Jwt(secret=os.getenv('S'), jwks_url=os.getenv('U'))", True),
        ("Jwt(**made())", True),
        (f"Jwt(jwks_url='http://[::1]:8/keys', {BOTH})", True),
        ("made()", True),
        ("who if os.getenv('DEV') else Jwt(secret=os.environ['S'])", True),
        ("who", False),
        ("lambda request: None", False),
        ("None", False),
    ],
)
def test_pyjwt_is_required_only_where_it_may_be_used(make_app, auth, needs_pyjwt):
    app = make_app(files(auth))
    for target, wanted in (("server", needs_pyjwt), ("edge", needs_pyjwt), ("langgraph", False)):
        assert ("pyjwt[crypto]>=2.10,<3" in emitted(app, target)["requirements.txt"]) == wanted


def test_a_secret_stays_out_of_diagnostics_and_logs(make_app):
    shown = make_app(files("Jwt(secret='hunter2-hunter2', issuer=1)")).b4c("check", status=1).stderr
    assert "auth.issuer" in shown and "hunter2" not in shown
    settings = Jwt(secret="only-this-test-has-it")
    assert "only-this" not in repr(settings) + redact(f"the key {settings.secret}")


def test_an_unset_secret_stops_the_start(make_app):
    bundle = make_app(files("Jwt(secret=os.getenv('UNSET'))")).build()
    started = forks.run(["-c", "import server"], cwd=bundle, env=clean_environment())
    assert started.returncode and "neither a `secret` nor a `jwks_url`" in started.stderr
