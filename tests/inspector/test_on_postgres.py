"""Chat and the memory page in Chromium, for an app on Postgres that has an embedder."""

import pytest
from playwright.sync_api import expect

from b4run.stores.memories.postgres import PostgresMemories
from b4run.stores.postgres import PostgresStore, Settings
from tests.inspector import test_memory
from tests.inspector.test_chat import ask, button
from tests.support.apps import App
from tests.support.dev import Inspector
from tests.support.model import calls, fails, says
from tests.support.postgres import Postgres

CONFIG = """
    from langchain_core.embeddings import Embeddings

    from b4run import Config

    TOPICS = [("coffee", "espresso"), ("bicycle", "cycling")]


    class Topics(Embeddings):
        def embed_query(self, text):
            vector = [float(any(word in text.lower() for word in topic)) for topic in TOPICS]
            return [*vector, float(not any(vector))]

        def embed_documents(self, texts):
            return [self.embed_query(text) for text in texts]


    config = Config(memory={"writes": "candidate", "vector": {"embedder": Topics()}})
"""


@pytest.fixture(scope="module")
def inspector(tmp_path_factory, scripted):
    app = App(tmp_path_factory.mktemp("inspected") / "research")
    app.b4c("init", ".", "--template", "research")
    app.write({"b4_config.py": CONFIG})
    with Postgres(pgvector=True) as postgres:
        settings = {**scripted.env, "B4_DATABASE_URL": postgres.url}
        with Inspector(app, env=settings) as inspector:
            assert inspector.http.get("/api/app").json()["running"], inspector.log
            inspector.settings = settings
            yield inspector


@pytest.fixture
def stored(inspector):
    database = PostgresStore(Settings(inspector.settings["B4_DATABASE_URL"]))
    with test_memory.Stored(PostgresMemories(database, None, owned=True)) as stored:
        yield stored


test_search = test_memory.test_a_search_covers_every_namespace_and_reaches_every_result
test_timeline = test_memory.test_the_timeline_stays_in_order_after_a_consolidation
test_review = test_memory.test_a_review_keeps_its_place_in_the_queue


def test_what_a_chat_remembers_is_approved_and_found_by_its_meaning(page, model, inspector):
    def remember(topic, text):
        return calls("remember", content=text, data={"topic": topic, "value": text})

    facts = {"drink": "Takes an espresso", "travel": "Comes by bicycle"}
    model.plays(*(remember(*each) for each in facts.items()), says("Noted"), fails(400))
    page.goto("/")
    ask(page, "Get to know Zoë")
    expect(page.locator(".prose")).to_have_text("Noted")
    ask(page, "And more")
    expect(page.locator("#threads .badge")).to_have_text("Failed")
    button(page, "New thread").click()
    page.get_by_label("Filter by status").select_option("Failed")
    page.get_by_label("Search threads").fill("ZOË")
    page.reload()
    page.locator("#threads a").click()
    expect(page.locator(".prose")).to_have_text("Noted")

    page.goto("/memory?status=candidate")
    for text in facts.values():
        page.locator(".record", has_text=text).click()
        button(page, "Approve").click()
        expect(button(page, "Forget")).to_be_visible()
    page.goto("/memory?q=coffee")
    expect(page.locator(".record .content")).to_have_text(["Takes an espresso"])
    expect(page.locator("#note")).to_contain_text("Ranked by keywords and meaning")
    assert not list(inspector.data.glob("*.sqlite"))
