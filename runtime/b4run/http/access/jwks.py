"""An issuer's public keys: fetching, caching and following a rotation."""

import asyncio
import json
import threading
from collections import deque
from concurrent.futures import Future
from time import monotonic
from typing import Any, NamedTuple

import httpx
import jwt

from ...errors import RequestError, describe
from ...support.logs import log

FRESH_SECONDS = 300  # so a key that the issuer withdraws works for this long at most
OUTAGE_SECONDS = 3600  # how long after their fetch the keys are trusted while no newer ones can be had
TIMEOUT_SECONDS = 5
MAX_BYTES = 1 << 20
MAX_FETCHES, WINDOW_SECONDS = 2, 5  # of those that bring no new key
_MIN_RSA_BITS = 2048

# By a key's `kty` and `crv`.
_ALGORITHMS = {
    ("RSA", None): ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512"),
    ("EC", "P-256"): ("ES256",),
    ("EC", "P-384"): ("ES384",),
    ("EC", "P-521"): ("ES512",),
    ("EC", "secp256k1"): ("ES256K",),
    ("OKP", "Ed25519"): ("EdDSA",),
    ("OKP", "Ed448"): ("EdDSA",),
}
PUBLIC_KEY_ALGORITHMS = tuple(name for names in _ALGORITHMS.values() for name in names)


class Key(NamedTuple):
    id: str | None
    algorithms: tuple[str, ...]
    material: Any


class KeySet:
    """It holds nothing that belongs to one event loop, since an edge host may run several."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._lock = threading.Lock()
        self._keys: list[Key] = []
        self._fetched_at = 0.0
        self._is_failing = False
        self._attempts: deque[float] = deque(maxlen=MAX_FETCHES)
        self._fetch: Future[None] | None = None

    async def current(self) -> list[Key]:
        """The cached keys, fetched again if they are old."""
        if not self._younger_than(FRESH_SECONDS):
            # Once the server is known to be down, requests that the old keys can serve do not wait for it.
            can_go_on = self._is_failing and self._younger_than(OUTAGE_SECONDS)
            if (fetch := self._start_fetch()) and not can_go_on:
                await asyncio.wrap_future(fetch)
        if keys := self._younger_than(OUTAGE_SECONDS):
            return keys
        raise _unavailable()

    async def latest(self) -> list[Key]:
        """For a token whose key is not cached, which may be the first after a rotation."""
        if fetch := self._start_fetch():
            await asyncio.wrap_future(fetch)
        if self._is_failing:
            raise _unavailable()
        return self._keys

    def _younger_than(self, seconds: float) -> list[Key]:
        with self._lock:
            return self._keys if monotonic() - self._fetched_at < seconds else []

    def _start_fetch(self) -> Future[None] | None:
        """The fetch that is under way, or a new one. None if there have been too many lately."""
        with self._lock:
            is_spent = len(self._attempts) == MAX_FETCHES and monotonic() - self._attempts[0] < WINDOW_SECONDS
            if self._fetch is None and not is_spent:
                self._attempts.append(monotonic())
                fetch: Future[None] = Future()
                fetch.set_running_or_notify_cancel()  # so that a caller who leaves cannot cancel it for all
                # A loop of its own gives the whole exchange one deadline. httpx's timeouts are for each read.
                threading.Thread(target=lambda: asyncio.run(self._refresh(fetch)), daemon=True).start()
                self._fetch = fetch
            return self._fetch

    async def _refresh(self, fetch: Future[None]) -> None:
        keys = None
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                keys = _read_keys(await _download(self._url))
            if not keys:
                log.warning("%s lists no key that can verify a token.", self._url)
        except Exception as error:
            log.warning("The keys at %s cannot be fetched: %s", self._url, describe(error))
        finally:
            with self._lock:
                if keys is not None:
                    if {key.id for key in keys} - {key.id for key in self._keys}:
                        self._attempts.clear()
                    self._keys, self._fetched_at = keys, monotonic()
                self._is_failing, self._fetch = not keys, None
            fetch.set_result(None)


def _unavailable() -> RequestError:
    return RequestError(503, "keys_unavailable", "The keys that verify tokens cannot be fetched. Try again.")


async def _download(url: str) -> bytes:
    # Plain HTTP is for loopback, and must not leave the machine through a proxy.
    async with (
        httpx.AsyncClient(timeout=None, trust_env=httpx.URL(url).scheme == "https") as client,
        client.stream("GET", url, headers={"accept-encoding": "identity"}) as response,
    ):
        if response.status_code != 200:  # a redirect too, which could lead to plain HTTP
            raise ValueError(f"the server answered {response.status_code}")
        body = bytearray()
        async for chunk in response.aiter_bytes():
            body += chunk
            if len(body) > MAX_BYTES:
                raise ValueError(f"the answer is over {MAX_BYTES} bytes")
        return bytes(body)


def _read_keys(body: bytes) -> list[Key]:
    document = json.loads(body)
    if not (isinstance(document, dict) and isinstance(document.get("keys"), list)):
        raise ValueError("the answer is not a JSON Web Key Set")
    return [key for entry in document["keys"] if (key := _read_key(entry))]


def _read_key(entry: Any) -> Key | None:
    """None for a key that must not verify tokens, or is broken. It does not spoil the rest of its set."""
    try:
        if entry.get("use", "sig") != "sig" or "verify" not in entry.get("key_ops", ["verify"]):
            return None
        if "d" in entry:  # its private half is published, so anyone can sign with it
            return None
        possible = _ALGORITHMS[entry["kty"], entry.get("crv")]
        algorithms = tuple(name for name in possible if entry.get("alg") in (None, name))
        material = jwt.PyJWK(entry, algorithms[0]).key
    except (jwt.PyJWTError, AttributeError, LookupError, TypeError, ValueError):
        return None
    if entry["kty"] == "RSA" and material.key_size < _MIN_RSA_BITS:
        return None
    return Key(entry["kid"] if isinstance(entry.get("kid"), str) else None, algorithms, material)
