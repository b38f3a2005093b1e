"""`Jwt`, against a key server on loopback."""

import asyncio
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from b4run import AuthRequest, Jwt
from b4run.errors import RequestError
from b4run.http.access import jwks
from b4run.http.access.tokens import TokenVerifier

SECRET, ISSUER = "a-made-up-secret-" * 4, "https://id.test"
OLD, NEW = (rsa.generate_private_key(65537, 2048) for _ in range(2))
CURVE, EDWARDS = ec.generate_private_key(ec.SECP256R1()), ed25519.Ed25519PrivateKey.generate()


def token(key=SECRET, algorithm="HS256", kid=None, **claims):
    # Some are made as the tests are collected, so they must outlast the whole suite.
    claims = {"sub": "ann", "iss": ISSUER, "aud": "shop", "exp": time.time() + 86400} | claims
    body = json.dumps({name: value for name, value in claims.items() if value is not None}).encode()
    return jwt.api_jws.encode(body, key, algorithm, {"kid": kid} if kid else None)


def jwk(key, kid=None, algorithm="RS256", **more):
    entry = jwt.get_algorithm_by_name(algorithm).to_jwk(key.public_key(), as_dict=True)
    return entry | ({"kid": kid} if kid else {}) | more


def request(text):
    return AuthRequest(headers={"authorization": f"Bearer {text}"}, method="GET", url="/")


def sign_in(verifier, text):
    return asyncio.run(verifier.authenticate(request(text)))


def status(verifier, text):
    try:
        return sign_in(verifier, text) and 200
    except RequestError as error:
        return error.status


def with_secret(**settings):
    return TokenVerifier(Jwt(**{"secret": SECRET, "issuer": ISSUER, "audience": "shop"} | settings))


class KeyServer(ThreadingHTTPServer):
    status, fetches, body = 200, 0, b""

    def publish(self, *keys):
        self.body = json.dumps({"keys": keys}).encode()


class Keys(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.fetches += 1
        self.server.answering.wait()
        self.send_response(self.server.status)
        self.end_headers()
        self.wfile.write(self.server.body)

    def log_message(self, *_):
        pass


@pytest.fixture
def issuer(monkeypatch):
    """`issuer.now` is the cache's clock."""
    with KeyServer(("127.0.0.1", 0), Keys) as server:
        server.now, server.answering = 0, threading.Event()
        server.answering.set()
        server.publish(jwk(OLD, "old"))
        url = f"http://127.0.0.1:{server.server_port}/keys"
        server.verifier = TokenVerifier(Jwt(jwks_url=url, issuer=ISSUER, audience="shop"))
        monkeypatch.setattr(jwks, "monotonic", lambda: server.now)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.answering.set()
        server.shutdown()


def test_a_good_token_is_a_principal():
    ahead = time.time() + 30
    text = token(aud=["other", "shop"], iat=ahead, nbf=ahead, roles=["manager"], plan="pro", jti=7)
    principal = sign_in(with_secret(), text)
    assert (principal.id, principal.roles, principal.claims["plan"]) == ("ann", ("manager",), "pro")


REFUSED = {
    "missing": "",
    "malformed": "not.a.token",
    "is malformed": "é.\udc80.é",
    "expired": token(exp=time.time() - 1),
    "not valid yet": token(nbf=time.time() + 86400),
    "another audience": token(aud="sho"),
    "another issuer": token(iss=ISSUER[:-1]),
    "signature": token(SECRET + "!"),
    "algorithm": token(None, "none"),
    "an algorithm": token(OLD, "RS256"),
    "claim `sub`": token(sub=None),
    "claim `exp`": token(exp=None),
    "claim `aud`": token(aud=None),
    "claim `iss`": token(iss=None),
    "`sub` is not a string": token(sub=7),
    "`sub` is empty": token(sub=" "),
    "`exp` is not": token(exp="soon"),
    "`exp` is not a number": token(exp=float("nan")),
}


@pytest.mark.parametrize("why", REFUSED)
def test_a_bad_token_is_told_why(why):
    with pytest.raises(RequestError, match=why) as caught:
        sign_in(with_secret(), REFUSED[why])
    assert (caught.value.status, caught.value.reason) == (401, "unauthorized")
    assert not any(part in str(caught.value) for part in REFUSED[why].split(".") if len(part) > 5)


def test_with_no_audience_set_a_token_must_name_none():
    assert status(with_secret(audience=None), token(aud=None)) == 200
    with pytest.raises(RequestError, match="has no `audience`"):
        sign_in(with_secret(audience=None), token())


@pytest.mark.parametrize(
    ("name", "claims", "roles"),
    [
        ("scope", {"scope": "read  write"}, ("read", "write")),
        ("roles", {"roles": ["store manager", 1]}, ("store manager",)),
        ("https://shop.test/roles", {"https://shop.test/roles": ["a"]}, ("a",)),
        ("realm_access.roles", {"realm_access": {"roles": ["a"]}}, ("a",)),
        ("access.shop.test.roles", {"access": {"shop.test": {"roles": ["a"]}}}, ("a",)),
        ("realm_access.roles", {"realm_access": "roles"}, ()),
        ("roles", {"roles": {"manager": False}}, ()),
    ],
)
def test_roles(name, claims, roles):
    assert sign_in(with_secret(roles_claim=name), token(**claims)).roles == roles


def test_a_rotation_is_followed_and_withdrawn_keys_stop_working(issuer):
    old, new = token(OLD, "RS256", "old"), token(NEW, "RS256", "new")
    assert ([status(issuer.verifier, old) for _ in range(3)], issuer.fetches) == ([200] * 3, 1)
    issuer.publish(jwk(OLD, "old"), jwk(NEW, "new"))
    assert [status(issuer.verifier, each) for each in (new, old)] == [200, 200]
    issuer.publish(jwk(NEW, "new"))
    issuer.now += jwks.FRESH_SECONDS
    assert [status(issuer.verifier, each) for each in (old, new)] == [401, 200]


def test_tokens_with_no_key_id(issuer):
    issuer.publish(jwk(CURVE, "c", "ES256"), jwk(OLD))
    assert [status(issuer.verifier, each) for each in (token(OLD, "RS256"), token(NEW, "RS256"))] == [
        200,
        401,
    ]
    issuer.publish(jwk(OLD), jwk(NEW))
    assert status(issuer.verifier, token(NEW, "RS256")) == 200


def test_unknown_key_ids_cause_few_fetches(issuer):
    assert {status(issuer.verifier, token(NEW, "RS256", f"k{n}")) for n in range(20)} == {401}
    assert issuer.fetches == 1 + jwks.MAX_FETCHES
    issuer.publish(jwk(NEW, "new"))
    issuer.now += jwks.WINDOW_SECONDS
    assert status(issuer.verifier, token(NEW, "RS256", "new")) == 200


def test_one_fetch_serves_every_loop_and_outlives_the_caller_that_began_it(issuer):
    text = token(OLD, "RS256", "old")
    issuer.answering.clear()

    async def leave():
        task = asyncio.create_task(issuer.verifier.authenticate(request(text)))
        while not issuer.fetches:  # this loop still turns while the key server is silent
            await asyncio.sleep(0.005)
        task.cancel()

    asyncio.run(leave())
    with ThreadPoolExecutor(8) as pool:
        answers = [pool.submit(status, issuer.verifier, text) for _ in range(8)]
        issuer.answering.set()
    assert ([each.result() for each in answers], issuer.fetches) == ([200] * 8, 1)


@pytest.mark.parametrize("fault", ["status", "redirect", "html", "list", "empty", "huge", "silent"])
def test_a_broken_key_server_is_503(issuer, monkeypatch, fault):
    bodies = {"html": b"<p>", "list": b"[]", "empty": b'{"keys": []}', "huge": issuer.body + b" " * 2**20}
    issuer.body = bodies.get(fault, issuer.body)
    issuer.status = {"status": 500, "redirect": 302}.get(fault, 200)
    if fault == "silent":
        monkeypatch.setattr(jwks, "TIMEOUT_SECONDS", 0.1)
        issuer.answering.clear()
    for _ in range(5):
        with pytest.raises(RequestError) as caught:
            sign_in(issuer.verifier, token(OLD, "RS256", "old"))
        assert (caught.value.status, caught.value.reason) == (503, "keys_unavailable")
    assert issuer.fetches <= jwks.MAX_FETCHES


def test_cached_keys_outlive_an_outage_for_a_while(issuer):
    old, new, forged = token(OLD, "RS256", "old"), token(NEW, "RS256", "new"), token(NEW, "RS256", "old")
    assert status(issuer.verifier, old) == 200
    issuer.status, issuer.now = 500, jwks.OUTAGE_SECONDS - 1
    assert [status(issuer.verifier, each) for each in (old, new, forged)] == [200, 503, 401]
    issuer.now += 1
    assert status(issuer.verifier, old) == 503
    issuer.status, issuer.now = 200, issuer.now + jwks.WINDOW_SECONDS
    assert status(issuer.verifier, old) == 200


@pytest.mark.filterwarnings("ignore:The RSA key")
def test_each_key_verifies_only_what_its_kind_signs(issuer):
    weak = rsa.generate_private_key(65537, 1024)
    issuer.publish(
        *(
            None,
            "text",
            {},
            {"kty": "RSA", "n": 1, "e": []},
            {"kty": ["EC"]},
            jwk(CURVE, "x", "ES256", x="AA"),
        ),
        {"kty": "oct", "kid": "oct", "k": jwt.utils.base64url_encode(SECRET.encode()).decode()},
        jwt.get_algorithm_by_name("RS256").to_jwk(NEW, as_dict=True)
        | {"kid": "leaked", "key_ops": ["verify"]},
        *(jwk(NEW, "enc", use="enc"), jwk(NEW, "wrap", key_ops=["wrapKey"]), jwk(weak, "weak")),
        *(jwk(OLD, "any"), jwk(OLD, "pinned", alg="RS256")),
        *(jwk(CURVE, "curve", "ES256"), jwk(EDWARDS, "edwards", "EdDSA")),
    )
    good = [(OLD, "PS384", "any"), (OLD, "RS256", "pinned"), (CURVE, "ES256", "curve"), (EDWARDS, "EdDSA")]
    bad = [(OLD, "PS256", "pinned"), (CURVE, "ES256", "any"), (SECRET, "HS256", "oct"), (None, "none", "any")]
    bad += [(weak, "RS256", "weak"), *((NEW, "RS256", kid) for kid in ("enc", "wrap", "leaked", None))]
    assert [status(issuer.verifier, token(*each)) for each in good] == [200] * len(good)
    assert [status(issuer.verifier, token(*each)) for each in bad] == [401] * len(bad)
