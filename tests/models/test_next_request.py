"""Whatever happened on a thread, its next request is one that the provider takes.

A game is one thread's random moves, across four lives of a server. Each life ends in `kill -9`. The second
runs the same bundle, the third has other tools and another prompt, and the fourth has other providers.
After every move, no request was refused but for its size, and no call of an abnormal answer has run.

Games share the server's lives, which are slow to start, and nothing else: a seed alone gives the same game.
`NEXT_REQUEST_SEEDS=0:500` plays that range. A failure prints the game's moves.
"""

import os
import random
import uuid

import pytest

from tests.models.next_request_app import PIXEL, PROVIDERS, RELEASES, Obliging
from tests.support import forks
from tests.support.apps import App
from tests.support.model import Reply, fails
from tests.support.server import Server, until, user

SEEDS = range(*map(int, os.environ.get("NEXT_REQUEST_SEEDS", "0:27").split(":")))
LIVES = (0, 0, 1, 2)  # the release of each
WINDOW = 32_000
ROUTES = [*PROVIDERS, *PROVIDERS, *(f"{name}_json" for name in PROVIDERS)]

ECHO, WIPE = ("echo", {"text": "hi"}), ("wipe", {"folder": "tmp"})
SYSTEM, HELLO = {"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hello"}
IMAGE = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PIXEL}"}}


def calling(*calls, **options):
    return Reply(calls=list(calls), reasoning="A tool can do this.", **options)


# A turn with one of these inputs or answers must succeed.
INPUTS = {
    "plain": [HELLO],
    "system first": [SYSTEM, HELLO],
    "system last": [HELLO, SYSTEM],
    "two at once": [HELLO, HELLO],
    "image": [{"role": "user", "content": [{"type": "text", "text": "Look"}, IMAGE]}],
    "long": [{"role": "user", "content": "word " * (WINDOW // 3)}],
}
ANSWERS = {
    "one call": calling(ECHO),
    "parallel calls": calling(ECHO, ("crash", {}), ("echo", {}), text="Let me see."),
    "plan": calling(("writeTodos", {"todos": [{"content": "Look", "status": "in_progress"}]})),
    "plan done": calling(("writeTodos", {"todos": [{"content": "Look", "status": "completed"}]}), ECHO),
    "image result": calling(("photo", {}), ECHO),
    "long result": calling(("dump", {"words": WINDOW // 2})),
    "oversized result": calling(("dump", {"words": WINDOW * 2}), ECHO),
    "unknown tool": calling(("missing", {})),
    "unusable name": calling(("functions.look up", {})),
    "repeated id": calling((*ECHO, "call00001"), (*ECHO, "call00001")),
    "foreign id": calling((*ECHO, "functions.echo:0|" + "x" * 60)),
    "blank text": calling(ECHO, text="\n\n"),
}
# These may fail their own turn.
ODD_ANSWERS = {
    "empty": Reply(),
    "only reasoning": Reply(reasoning="Hmm."),
    "text cut off": Reply("It is", finish="length"),
    "reasoning cut off": Reply(reasoning="Hmm", finish="length"),
    "cut off before arguments": calling(("wipe", ""), finish="length"),
    "cut off in arguments": calling(WIPE, ("wipe", '{"folder": "t'), finish="length"),
    "filtered": calling(WIPE, text="Well", finish="content_filter"),
    "unknown ending": calling(WIPE, finish="OTHER"),
    "refused": Reply(refusal="I cannot help with that."),
    "blocked": Reply(blocked=True),
    "broken arguments": calling(("wipe", '{"folder": "t')),
    "arguments not an object": calling(("wipe", "[1]")),
    "error in the stream": calling(WIPE, stream_error=503),
    "stream without an end": calling(WIPE, ends_after=-2),
    "hang-up": calling(WIPE, hang_up_after=-2),
    "outage": fails(500),
}
DECISIONS = {"once": "once", "deny": "deny", "edit": {"decision": "once", "input": {"cents": 1}}}


def deal(seed):
    """The moves of each life. A move is the name of a method of `Game`, and its arguments."""
    dice = random.Random(seed)

    def pick(options):
        return dice.choice(list(options))

    def some():
        return pick(
            [
                [("say", pick(INPUTS))],
                [("use", pick(ANSWERS))],
                [("use", pick(ANSWERS))],
                [("odd", pick(ODD_ANSWERS), pick([0, 1]), pick([1, 4]))],
                [("odd", pick(ODD_ANSWERS), pick([0, 1]), pick([1, 4]))],
                [("ask",), *pick([[], [("decide", pick(DECISIONS))], [("decide", "edit")]])],
                [("begin", pick(["tool", "answer"])), ("cancel",), *pick([[], [("go_on",)]])],
                [pick([("paste",), ("switch", pick(ROUTES)), ("switch", pick(ROUTES))])],
            ]
        )

    lives, carried = [], [("switch", ROUTES[seed % len(ROUTES)])]
    for _ in LIVES:
        lives.append([*carried, *some(), *some()])
        left_open, carried = pick(
            [
                ([], []),
                ([("ask",)], pick([[], [("decide", pick(DECISIONS))]])),
                ([("begin", pick(["tool", "answer"]))], pick([[], [("go_on",)]])),
            ]
        )
        lives[-1] += left_open if len(lives) < len(LIVES) else [("say", "plain")]
    return lives


class Game:
    def __init__(self, lives, model, folder):
        self.lives = lives
        self.model = model
        self.folder = folder
        self.thread = str(uuid.uuid4())
        self.route = self.server = self.fault = None
        self.played = []

    def play(self, life, server):
        self.server = server
        wiped = self.folder / "wiped"
        for name, *arguments in () if self.fault else self.lives[life]:
            self.played.append((life, name, *arguments))
            self.model.plays()
            wiped.unlink(missing_ok=True)
            try:
                getattr(self, name)(*arguments)
                assert len(self.model.refusals) == self.model.overflows, "a request was refused"
                assert not wiped.exists(), "a call of an abnormal answer ran"
            except AssertionError as error:
                self.fault = f"{error}\nrefusals: {self.model.refusals}"
                return

    def _run(self, input, *replies):
        self.model.plays(*replies)
        return self.server.stream(self.route, input, self.thread).output

    def _succeeds(self, output):
        assert "error" not in output, output["error"]
        assert self.model.requests, "the model was not asked"

    def switch(self, route):
        self.route = f"/{route}#agent"

    def say(self, input):
        self._succeeds(self._run({"messages": INPUTS[input]}))

    def use(self, answer):
        self._succeeds(self._run(user(), ANSWERS[answer]))

    def odd(self, answer, calls_before, times):
        self._run(user(), *[calling(ECHO)] * calls_before, *[ODD_ANSWERS[answer]] * times)

    def paste(self):
        self._run(user("word " * WINDOW * 2))

    def ask(self):
        self._succeeds(self._run(user(), calling(("refund", {"cents": 5}), ECHO, ("credit", {"cents": 7}))))
        assert self.server.pending(self.thread), "nothing waits for approval"

    def decide(self, decision):
        answer = {"status": "resolved", "payload": DECISIONS[decision]}
        entries = [
            {"interruptId": each["interruptId"], **answer} for each in self.server.pending(self.thread)
        ]
        self._succeeds(self.server.resume(self.route, self.thread, entries).output)

    def begin(self, stuck_in):
        """Starts a run, and leaves it in the middle of a tool call or of the model's answer."""
        held = self.folder / str(uuid.uuid4())
        slow = calling(WIPE, pause=3600)
        self.model.plays(calling(ECHO, ("hold", {"path": str(held)})) if stuck_in == "tool" else slow)

        def stuck():
            return held.exists() if stuck_in == "tool" else not self.model.replies

        with self.server.streaming(self.route, user(), self.thread):
            until(lambda: stuck() or self.server.status(self.thread) != "busy")
        assert stuck(), "the run ended early"

    def cancel(self):
        self.server.http.post(f"/threads/{self.thread}/cancel")
        until(lambda: self.server.status(self.thread) != "busy")

    def go_on(self):
        self._succeeds(self._run(None))


class WarmServer(Server):
    """The providers' packages are imported once for all its lives."""

    def __init__(self, bundle, env):
        super().__init__(bundle, env)
        packages = ("anthropic", "google_genai", "mistralai", "groq", "ollama")
        self._libraries = (*forks.RUNTIME, *(f"langchain_{name}" for name in packages))


def build(folder):
    return [App(folder / f"release{index}", files).build() for index, files in enumerate(RELEASES)]


def play(deals, bundles, folder):
    with Obliging() as model:
        model.window = WINDOW
        games = [Game(lives, model, folder) for lives in deals]
        env = {"MODEL_URL": model.url, "WIPED": str(folder / "wiped"), "B4_DATA_DIR": str(folder / "data")}
        for life, release in enumerate(LIVES):
            with WarmServer(bundles[release], env) as server:
                for game in games:
                    game.play(life, server)
    return games


@pytest.fixture(scope="module")
def games(tmp_path_factory):
    folder = tmp_path_factory.mktemp("games")
    return dict(zip(SEEDS, play(map(deal, SEEDS), build(folder), folder), strict=True))


@pytest.mark.timeout(600)  # the first seed's set-up plays every game
@pytest.mark.parametrize("seed", SEEDS)
def test_the_next_request_is_one_that_the_provider_takes(games, seed):
    if (game := games[seed]).fault:
        pytest.fail("\n".join([game.fault, "The moves, each after its life:", *map(str, game.played)]), False)
