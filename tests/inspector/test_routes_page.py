"""The Routes page, in Chromium."""

from playwright.sync_api import expect

from tests.inspector.test_routes_data import described
from tests.support.apps import agent
from tests.support.compiler import tool
from tests.support.model import says

MARKUP = "<img src=x onerror=alert(1)>"


def test_the_schemas_are_those_that_the_model_is_sent(inspector, model, thread):
    model.plays(says("Done."))
    body = {"route": "/research#agent", "input": {"messages": [{"role": "user", "content": "Hello."}]}}
    inspector.http.post(f"/api/server/threads/{thread}/runs/wait", json=body).raise_for_status()
    sent = {each["function"]["name"]: each["function"] for each in model.requests[0]["tools"]}

    data = inspector.http.get("/api/routes").json()
    uses = next(route["tools"] for route in data["routes"] if route["id"] == "/research")
    shown = {use["name"]: data["tools"][use["id"]] for use in uses if use["access"] != "denied"}
    assert shown.keys() == sent.keys()
    for name, each in shown.items():
        assert each["parameters"] == sent[name]["parameters"]
        assert sent[name]["description"].startswith(each["description"])


def test_a_tool_is_found_by_keyboard_and_kept_in_the_address(page):
    page.goto("/routes")
    detail = page.get_by_label("Details")
    edge = detail.locator(".target", has=page.locator("strong", has_text="edge"))
    edge.get_by_text("Why not").click()
    expect(edge.get_by_text("target cannot serve tool_output")).to_be_visible()
    page.keyboard.press("/")
    page.keyboard.type("save_report")
    expect(page.locator("#count")).to_have_text("1 of 3 routes")
    for key in ("ArrowDown", "ArrowDown", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#map [aria-current]")).to_be_focused()
    page.reload()
    expect(detail).to_contain_text("Needs approval")
    expect(detail).to_contain_text("src/app/research/tools/save_report.py:")
    expect(page.get_by_label("Filter routes and tools")).to_have_value("save_report")
    page.go_back()
    expect(detail).to_contain_text("No errors or warnings")


def test_the_page_follows_the_sources_and_their_text_stays_text(page, make_app):
    """The answers are another app's, so that the shared server is not restarted."""
    app = make_app({"src/app/a/index.py": agent(), "src/tools/look.py": tool("look", doc=MARKUP)})
    page.route("**/api/routes", lambda route: route.fulfill(json=described(app)))
    page.set_viewport_size({"width": 390, "height": 700})
    page.goto("/routes?route=/a&tool=look")
    detail = page.get_by_label("Details")
    expect(detail).to_contain_text(MARKUP)

    app.write({"src/tools/look.py": f"def look(:  # {MARKUP}\n"})
    expect(detail).to_contain_text("look is not in the app now")
    expect(detail.locator(".diagnostic pre")).to_contain_text(MARKUP)
    detail.get_by_role("link", name="The whole app").click()
    expect(page.get_by_role("alert")).to_contain_text("The app has 1 error")
    assert page.locator("main img").count() == 0
    assert page.evaluate("main.scrollWidth <= main.clientWidth")


def test_without_sources_the_page_says_what_to_do(page):
    page.route("**/api/routes", lambda route: route.fulfill(json={"routes": None}))
    page.goto("/routes")
    expect(page.locator("main")).to_contain_text("in the app's folder")
    expect(page.locator(".attached")).to_contain_text("/greet")


GRAPH = f"""
    from langgraph.graph import END, START, MessagesState, StateGraph

    graph = StateGraph(MessagesState)
    graph.add_sequence([("plan", print), ("search", print), ("write", print), ("review", print)])
    graph.add_node({MARKUP!r}, print).add_edge(START, "plan").add_edge("plan", {MARKUP!r})
    graph.add_edge({MARKUP!r}, "write")
    graph.add_conditional_edges("search", print, ["search", END])
    graph.add_conditional_edges("review", print, ["plan", "write", END])
"""
# The nodes that each edge touches, in the order in which it does.
TOUCHED = """edges => edges.map(edge => {
    const nodes = [...edge.parentNode.querySelectorAll("g")].map(g => [g.querySelector("title").textContent, g.querySelector("rect").getBBox()]);
    const points = Array.from({length: 201}, (_, i) => edge.getPointAtLength(edge.getTotalLength() * i / 200));
    const at = p => nodes.find(([, b]) => p.x > b.x - 1 && p.x < b.x + b.width + 1 && p.y > b.y - 1 && p.y < b.y + b.height + 1)?.[0];
    return points.map(at).filter((name, i, all) => name && name !== all[i - 1]);
})"""  # noqa: E501


def test_a_graph_is_drawn_with_each_edge_between_its_own_nodes(page, make_app):
    app = make_app({"src/app/g/index.py": GRAPH})
    page.route("**/api/routes", lambda route: route.fulfill(json=described(app)))
    page.goto("/routes?route=/g")
    picture = page.get_by_label("Nodes and edges")
    expect(picture.locator("text")).to_have_text(
        ["START", "plan", "search", "write", "review", MARKUP, "END"]
    )
    assert sorted(picture.locator(".conditional").evaluate_all(TOUCHED)) == [
        ["review", "END"],
        ["review", "plan"],
        ["review", "write"],
        ["search", "END"],
        ["search", "search"],
    ]
    assert [len(each) for each in picture.locator(".edge:not(.conditional)").evaluate_all(TOUCHED)] == [2] * 6
    for scheme, color in (("light", "rgb(29, 33, 35)"), ("dark", "rgb(231, 233, 234)")):
        page.emulate_media(color_scheme=scheme)
        expect(picture.locator("text").first).to_have_css("fill", color)
    page.set_viewport_size({"width": 320, "height": 700})
    assert page.evaluate("main.scrollWidth <= main.clientWidth")

    app.write({"src/app/g/index.py": GRAPH + "    graph.add_node(str(1), print)\n"})
    expect(page.get_by_label("Details")).to_contain_text("known only when the app runs")
