"""Checks of `search`, with the default ranking."""

from ...api.memory_records import Embedding
from ...api.memory_store import MemoryStore
from ...support.assertions import same
from .samples import ELSEWHERE, NOW, ago, fill, found, record


async def check_words_match_in_any_script_and_case(store: MemoryStore) -> None:
    texts = {
        "STRASSE": "Die Straße",
        "юля": "Имя: ЮЛЯ",
        "ΑΘΗΝΑ": "Αθήνα",
        "istanbul": "İSTANBUL",
        "CAFE\u0301": "un café",
        "東京": "私は東京に住んでいます",
        "猫": "他喜欢猫和狗",
        "กาแฟ": "ฉันชอบกาแฟมาก",
        "서울": "서울에서 삽니다",
        "किताब": "मेरी किताब",
        "4417": "order INV-4417",
    }
    await fill(store, record("near", "京都 कातिब"), *(record(query, text) for query, text in texts.items()))
    for query in texts:
        same(await found(store, query), [query])


async def check_a_query_is_never_syntax(store: MemoryStore) -> None:
    await fill(store, record("a", "green tea"), record("b", "teapot"))
    for query in ('"tea', "tea*", "NOT tea", "-tea", "x:tea", "tea & !(", "tea' OR 1=1 --", "tea\0\ud800"):
        same(await found(store, query), ["a"], query)
    for query in ("*", "%", '""', "\\"):
        same(await found(store, query), [], query)


async def check_rare_recent_and_confident_records_rank_higher(store: MemoryStore) -> None:
    await fill(
        store,
        record("old", "invoice", 30),
        record("unsure", "invoice", 1, confidence=0.5),
        record("tie-b", "invoice", 1),
        record("tie-a", "invoice", 1),
        record("rare", "zebra", 2),
    )
    same(await found(store, "invoice zebra"), ["rare", "tie-a", "tie-b", "unsure", "old"])


async def check_an_old_exact_match_is_found(store: MemoryStore) -> None:
    old = [record("rare", "invoice zebra", 900), record("both", "an invoice, a refund", 901)]
    newer = [
        record(f"{word}{n}", f"{word} n{n}", n / 1000) for word in ("invoice", "refund") for n in range(270)
    ]
    await fill(store, *old, record("whole", "Refund!", 902), *newer)
    for query, id in (("invoice zebra", "rare"), ("my refund invoice", "both"), ("refund", "whole")):
        same(id in await found(store, query), True, query)
    same(await found(store, "invoice", limit=2), ["invoice0", "invoice1"])


async def check_filters_apply_before_the_limit(store: MemoryStore) -> None:
    await fill(
        store,
        *(record(f"n{n}", tags=["vip"]) for n in range(270)),
        record("tagged", days=5, tags=["vip", "100%"]),
        record("episode", days=6, kind="episodic"),
        record("candidate", days=7, status="candidate"),
        record("other", namespace=ELSEWHERE),
    )
    for text in (None, "note"):
        same(await found(store, text, tags=["100%", "vip"], limit=1), ["tagged"])
        same(await found(store, text, tags=["%"]), [])
        same(await found(store, text, kind="episodic", limit=1), ["episode"])
        same(await found(store, text, status="candidate"), ["candidate"])
        same(await found(store, text, since=ago(6), until=ago(5)), ["episode"])
        same(await found(store, text, namespace=ELSEWHERE), ["other"])


async def check_a_listing_is_newest_first_and_unexpired(store: MemoryStore) -> None:
    await fill(
        store,
        record("written", days=1, effective_at=ago(9)),
        record("happened", days=2, expires_at=ago(-1)),
        record("expired", expires_at=NOW),
    )
    same(await found(store), ["written", "happened"])
    same(await found(store, "note"), ["written", "happened"])
    same(await found(store, since=ago(10)), ["happened", "written"])


async def check_hybrid_search_joins_words_and_vectors(store: MemoryStore) -> None:
    near = Embedding("model", [1, 0.1, 0])
    await store.put(record("meaning", "likes espresso"), Embedding("model", [2, 0, 0]))
    await store.put(record("word", "coffee"))
    await store.put(record("stale", "other model"), Embedding("older", [1, 0, 0]))
    await store.put(record("theirs", namespace=ELSEWHERE), near)
    await store.put(record("expired", expires_at=NOW), near)
    same(sorted(await found(store, "coffee", embedding=near)), ["meaning", "word"])
    await store.put(record("meaning", "likes espresso", confidence=0.9))
    same(await found(store, "caffeine", embedding=near), ["meaning"])
    await store.put(record("meaning", "likes walking"))
    same(await found(store, "caffeine", embedding=near), [])
