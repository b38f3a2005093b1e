"""What `.gitignore` files ignore, and private keys, stay out of bundles."""

import base64
import io
import json
import random
import re
import subprocess
import sys
import zipfile

import pytest
from cryptography.hazmat.primitives import serialization as formats
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from cryptography.hazmat.primitives.serialization import pkcs12
from jwt.algorithms import ECAlgorithm

from b4c.discovery.gitignore import GitIgnore
from b4c.discovery.secrets import holds_private_key
from b4c.pipeline.cache import Cache
from b4c.pipeline.stages import compile_app
from tests.support.apps import agent, clean_environment
from tests.support.compiler import WORKFLOW, contents, diagnose, diagnostics, emitted, ir_of
from tests.support.dev import Dev
from tests.support.programs import program

ROUTE = {"src/app/a/index.py": WORKFLOW}
SECRET = "hunter2"
RSA, EC = rsa.generate_private_key(65537, 2048), ec.generate_private_key(ec.SECP256R1())


def exported(key, encoding="PEM", form="PKCS8", password=None):
    lock = formats.BestAvailableEncryption(password) if password else formats.NoEncryption()
    return key.private_bytes(getattr(formats.Encoding, encoding), getattr(formats.PrivateFormat, form), lock)


def public(encoding):
    return RSA.public_key().public_bytes(encoding, formats.PublicFormat.SubjectPublicKeyInfo)


PEM = exported(RSA).decode()
BODY = PEM.split("\n")[1]


def data_files(app):
    return {file.path for file in ir_of(app).files if not file.path.endswith(".py")}


@pytest.mark.parametrize("target", ["server", "edge", "langgraph"])
def test_ignored_files_stay_out_wherever_they_come_from(make_app, target):
    places = ("src/lib", "../common/utils", "../common/shared/shared")
    app = make_app({
        **ROUTE,
        "../.git/HEAD": "",
        "../.gitignore": b"\xef\xbb\xbf*.json\r\nlocal.py\r\n",
        "src/.gitignore": "!kept.json",
        "b4_config.py": 'from b4run import Config\nconfig = Config(include=["../common/utils"])',
        "pyproject.toml": '[project]\nname = "a"\ndependencies = ["shared"]\n'
        '[tool.uv.sources]\nshared = { path = "../common/shared" }',
        "../common/shared/pyproject.toml": '[project]\nname = "shared"',
        "src/lib/kept.json": "{}",
        **{f"{place}/local.py": "" for place in places},
        **{f"{place}/token.json": SECRET for place in places},
        **{f"{place}/deploy": PEM for place in places},
    })  # fmt: skip
    (app.root / "src/lib/link.txt").symlink_to("token.json")
    shown = app.b4c("build", "--target", target).stderr
    files = contents(app.root / ".b4/build" / target)
    assert [path for path, data in files.items() if SECRET.encode() in data or BODY.encode() in data] == []
    assert {"lib/kept.json", "lib/local.py", "utils/local.py", "shared/local.py"} <= files.keys()
    assert (shown.count("ignores this file"), shown.count("holds a private key")) == (4, 3)
    assert SECRET not in shown


def test_ignored_marker_files_count_as_absent(make_app):
    skill = "---\ndescription: Do it.\n---\n"
    app = make_app({
        "src/app/a/index.py": agent(),
        ".gitignore": "plan.md\nmemory.md\nprivate/\n*.csv\nAGENTS.md",
        "src/app/a/plan.md": f"- [ ] {SECRET}",
        "src/app/a/memory.md": SECRET,
        "src/app/a/skills/private/SKILL.md": skill + SECRET,
        "src/app/a/skills/private/script.py": "this is data, and is not parsed",
        "src/app/a/skills/open/SKILL.md": skill,
        "src/app/a/skills/open/rows.csv": SECRET,
        "workspace/AGENTS.md": SECRET,
    })  # fmt: skip
    [route] = ir_of(app).routes
    assert [each.name for each in route.features] == ["skills"]
    assert [(each.name, each.others) for each in route.skills] == [("open", ())]
    assert ir_of(app).has_workspace and len(diagnose(app)) == 5
    assert not any(SECRET.encode() in data for data in contents(app.build()).values())


@pytest.mark.parametrize("rule", ["*.txt", "[[]id*", "/src/app/*/data/**"])
def test_the_hint_includes_the_file(make_app, rule):
    app = make_app({**ROUTE, ".gitignore": rule, "src/app/[id]/data/a*b.txt": ""})
    [warning] = diagnostics(app)
    app.write({".gitignore": rule + "\n" + re.search("add `(.*?)`", warning.hint)[1]})
    assert (diagnose(app), data_files(app)) == ([], {"src/app/[id]/data/a*b.txt"})


def test_many_files_get_one_warning(make_app):
    app = make_app({**ROUTE, ".gitignore": "out/", **{f"workspace/out/{n}.txt": "" for n in range(30)}})
    [warning] = diagnostics(app)
    assert "29 more" in warning.message and data_files(app) == set()


@pytest.mark.parametrize(
    "around",
    [{"../.gitignore": "*.txt"}, {"../.git/HEAD": "", "../.gitignore": "*"}],
    ids=["none", "ignored"],
)
def test_only_the_apps_own_repository_counts(make_app, around):
    app = make_app({**ROUTE, **around, ".gitignore": "b.txt", "src/a.txt": "", "src/b.txt": ""})
    assert data_files(app) == {"src/a.txt"}


def test_tests_keep_their_ignored_data(make_app):
    app = make_app({**ROUTE, ".gitignore": "*.csv", "src/app/a/evals/cases.csv": "", "src/rows.csv": ""})
    compiled, _ = compile_app(str(app.root), Cache(str(app.root)), with_tests=True)
    assert [each.path for each in compiled.files if ".csv" in each.path] == ["src/app/a/evals/cases.csv"]


def test_a_cached_build_and_the_drift_check_notice_changes(make_app):
    app = make_app({**ROUTE, "src/a.txt": "", "src/b.txt": ""})
    assert {"a.txt", "b.txt"} <= contents(app.build()).keys()
    app.write({".gitignore": "a.txt", "src/b.txt": PEM})
    assert app.b4c("build", "--check", status=1).stderr.count("orphaned: ") == 2
    for _ in range(2):
        assert not {"a.txt", "b.txt"} & contents(app.build()).keys()


def test_dev_notices_a_new_gitignore(make_app):
    source = "import os\ndef workflow(state: dict):\n    return os.path.exists(__file__ + '.txt')\n"
    app = make_app({"src/app/a/index.py": source, "src/app/a/index.py.txt": ""})
    with Dev(app) as dev:
        assert dev.wait("/a#workflow") is True
        app.write({"src/app/.gitignore": "*.txt"})
        assert dev.wait("/a#workflow") is False


def test_an_app_that_is_all_python_does_not_load_pathspec(make_app):
    script = "import sys, b4c.cli.compiled as c; c.Compiled('.'); sys.exit('pathspec' in sys.modules)"
    app = make_app({**ROUTE, ".gitignore": ".env"})
    subprocess.run([sys.executable, "-c", script], cwd=app.root, env=clean_environment(), check=True)


@pytest.mark.parametrize("seed", range(40))
def test_it_agrees_with_git(tmp_path, seed):
    chance = random.Random(seed)
    folders = ["", "a/", "b/", "a/a/", "a/b/", "b/a/", "a/b/c/", "[x]/"]
    paths = [folder + name for folder in folders for name in ("f", "f.j", "g.j", "#h", "!i", "s p", "t ")]
    steps = [
        "a",
        "b",
        "c",
        "f",
        "*",
        "*",
        "**",
        "*.j",
        "?.j",
        "[fg]*",
        r"\#h",
        r"\!i",
        r"\[x\]",
        "s p",
        r"t\ ",
    ]

    def line():
        start, end = chance.choice(["", "", "/", "!", "!", "!/", "#"]), chance.choice(["", "", "/", "  "])
        return start + "/".join(chance.choices(steps, k=chance.choice([1, 1, 2, 3]))) + end

    for path in paths:
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).touch()
    for folder in folders[:5]:
        (tmp_path / folder / ".gitignore").write_text("\r\n".join(line() for _ in range(5)) + "\r\n")
    git = {"cwd": tmp_path, "env": {"HOME": str(tmp_path), "GIT_CONFIG_NOSYSTEM": "1"}, "text": True}
    subprocess.check_output([program("git"), "init", "-q"], **git)
    kept = subprocess.check_output([program("git"), "ls-files", "-oz", "--exclude-standard"], **git)
    ours = GitIgnore(str(tmp_path), [])
    assert {path for path in paths if not ours.find(path)} == set(kept.split("\0")) & set(paths)


KEYS = {
    "pem": PEM,
    "encrypted": b"note\n" + exported(RSA, password=b"x"),
    "old encrypted": b"note\n" + exported(RSA, form="TraditionalOpenSSL", password=b"x"),
    "openssh": b"note\n" + exported(ed25519.Ed25519PrivateKey.generate(), form="OpenSSH"),
    "pgp": f"note\n-----BEGIN PGP PRIVATE KEY BLOCK-----\nVersion: GnuPG v2\n\n{BODY}\n",
    "putty": f"note\nPuTTY-User-Key-File-3: ssh-rsa\r\nPrivate-Lines: 14\r\n{BODY}\r\n",
    "json": json.dumps([{"key": PEM}]),
    "json in json": json.dumps({"account": json.dumps({"key": PEM})}),
    "yaml": "key: |\n  " + PEM.replace("\n", "\r\n  "),
    "one line": "KEY=" + PEM.replace("\n", " "),
    "utf-16": f"note\n{PEM}".encode("utf-16"),
    "across chunks": "x" * (2**20 - 12) + PEM,
    "kubeconfig": b"client-key-data: " + base64.b64encode(PEM.encode()),
    "jwk": ECAlgorithm.to_jwk(EC),
    "der": exported(RSA, "DER"),
    "der rsa": exported(RSA, "DER", "TraditionalOpenSSL"),
    "der ec": exported(EC, "DER", "TraditionalOpenSSL"),
    "pkcs12": pkcs12.serialize_key_and_certificates(
        b"a", EC, None, None, formats.BestAvailableEncryption(b"x")
    ),
}
NO_KEYS = {
    "empty": "",
    "public": public(formats.Encoding.PEM),
    "public der": public(formats.Encoding.DER),
    "public jwk": ECAlgorithm.to_jwk(EC.public_key()),
    "encoded certificate": base64.b64encode(f"-----BEGIN CERTIFICATE-----\n{BODY}\n{BODY}".encode()),
    "prose": "A key starts with -----BEGIN PRIVATE KEY----- and ends with -----END PRIVATE KEY-----.",
    "prose in json": json.dumps({"answer": "Look for -----BEGIN RSA PRIVATE KEY----- in the file."}),
    "elided": "Like this:\n-----BEGIN PRIVATE KEY-----\nMIIE...\n-----END PRIVATE KEY-----\n",
    "placeholder": "Like this:\n-----BEGIN PRIVATE KEY-----\nYOUR_KEY\n-----END PRIVATE KEY-----\n",
    "template": json.dumps({"private_key": "-----BEGIN PRIVATE KEY-----\n...\n-----END PRIVATE KEY-----"}),
}


@pytest.mark.parametrize("name", [*KEYS, *NO_KEYS])
def test_a_key_is_known_by_its_content(name):
    content = (KEYS | NO_KEYS)[name]
    file = io.BytesIO(content.encode() if isinstance(content, str) else content)
    assert holds_private_key(file) == (name in KEYS)


def test_a_key_in_a_wheel_stays_out(make_app):
    sources = '[tool.uv.sources]\nshared = { path = "shared-1-py3-none-any.whl" }'
    app = make_app(
        {**ROUTE, "pyproject.toml": f'[project]\nname = "a"\ndependencies = ["shared"]\n{sources}'}
    )
    with zipfile.ZipFile(app.root / "shared-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("shared-1.dist-info/METADATA", "Name: shared\n")
        wheel.writestr("shared/__init__.py", "")
        wheel.writestr("shared/signing", PEM)
    assert [path for path in emitted(app) if path.startswith("shared/")] == ["shared/__init__.py"]
    assert ["shared/signing" in each.message for each in diagnostics(app)] == [True]
