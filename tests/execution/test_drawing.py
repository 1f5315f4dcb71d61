"""The drawing, in Chromium."""

import itertools
import random

import pytest

from wayang_airflow.execution.explain.drawing import render_frame, render_html

pytestmark = pytest.mark.servers

HOSTILE = "</script><img src=x onerror=alert(1)><!--"


def operator(number, inputs, **fields):
    return {"id": number, "name": f"op {number}", "inputs": inputs, "platform": "local", **fields}


def show(page, *jobs):
    errors = []
    page.on("pageerror", lambda error: errors.append(error))
    page.set_content(render_html([{"job": "job", "status": "succeeded", **job} for job in jobs]))
    assert errors == []


def test_every_text_stays_text(page):
    words = dict.fromkeys(("name", "kind", "note", "origin", "platform", "channel"), HOSTILE)
    job = {
        **dict.fromkeys(("job", "status", "error"), HOSTILE),
        "platforms": [HOSTILE],
        "operators": [operator(1, [], translated=False, **words), operator(2, [1])],
        "failed_operator": 1,
        "conversions": [{"after": 1, "from": HOSTILE, "to": HOSTILE}],
        "alternatives": [{"platforms": [HOSTILE], "why_not": HOSTILE}],
        "sources": [{"target": HOSTILE}],
        "sinks": [{"target": HOSTILE, "rows": 1, "snapshot_id": 2**62 + 1}],
        "checks": [{"name": HOSTILE, "failures": 1, "rows": [{HOSTILE: float("nan")}]}],
        "warnings": [HOSTILE],
        "replans": [{"reason": HOSTILE}],
    }
    show(page, job)
    page.locator(".node").first.click()
    assert page.locator("img").count() == 0
    assert page.locator(".node .name").first.text_content() == HOSTILE
    assert page.locator(".detail h2").text_content() == HOSTILE
    assert f"Snapshot {2**62 + 1}" in page.get_by_label("Data").text_content()


def test_a_hundred_operators_do_not_overlap_and_edges_run_down(page):
    rng = random.Random(7)
    inputs = [rng.sample(range(max(0, n - 12), n), min(n, rng.choice([0, 1, 1, 1, 2]))) for n in range(100)]
    show(page, {"operators": [operator(number, ids) for number, ids in enumerate(inputs)]})
    assert page.locator(".outline .node").count() == 100
    page.get_by_label("Graph").click()
    boxes = page.evaluate(
        "[...document.querySelectorAll('.node')].map(n => n.getBoundingClientRect().toJSON())"
    )
    assert len(boxes) == 100
    assert page.locator(".edge").count() == sum(map(len, inputs))
    assert all(boxes[source]["bottom"] < box["top"] for box, ids in zip(boxes, inputs) for source in ids)
    for a, b in itertools.combinations(boxes, 2):
        assert a["top"] != b["top"] or a["right"] < b["left"] or b["right"] < a["left"]


def test_a_wide_plan_is_seen_whole_and_a_click_enlarges_it(page):
    sources = [operator(number, []) for number in range(20)]
    show(page, {"operators": [*sources, operator(20, list(range(20)))]})
    page.get_by_label("Graph").click()
    page.get_by_label("Fit").click()
    last, canvas = page.locator(".node").nth(19), page.locator(".canvas").bounding_box()

    def is_seen():
        box = last.bounding_box()
        return canvas["x"] < box["x"] < box["x"] + box["width"] < canvas["x"] + canvas["width"]

    assert is_seen()
    small = last.bounding_box()["width"]
    last.click()
    assert is_seen()
    assert last.bounding_box()["width"] > 3 * small


def test_a_graph_zooms_in_steps(page):
    show(page, {"operators": [operator(1, [])]})
    widths = []
    for tool in ("Zoom in", "Zoom out", "Zoom out", "Zoom out"):
        page.get_by_label(tool).click()
        widths.append(page.locator(".node").bounding_box()["width"])
    assert widths == sorted(set(widths), reverse=True)


@pytest.mark.parametrize("view", ["List", "Graph"])
def test_a_plan_is_read_by_keyboard(page, view):
    show(page, {"operators": [operator(1, []), operator(2, []), operator(3, [1, 2]), operator(4, [3])]})
    page.get_by_label(view).press("Enter")
    page.locator(".tools button").last.press("Tab")
    to_second = "ArrowDown" if view == "List" else "ArrowRight"
    for key, name in [(to_second, "op 2"), ("ArrowDown", "op 3"), ("End", "op 4"), ("Home", "op 1")]:
        page.keyboard.press(key)
        page.keyboard.press("Enter")
        assert page.locator(".detail h2").text_content() == name
    page.keyboard.press("Escape")
    assert page.locator(".detail .card").count() == 0
    assert page.locator(".node[tabindex='0']").count() == 1


def test_stages_are_counted_from_one_and_a_write_shows_its_details(page):
    stages = [{"id": 1, "operators": [1, 2], "elapsed_ms": 5}, {"id": 3, "operators": [3], "elapsed_ms": 5}]
    sink = {"target": "t", "rows": 3, "inserted": 2, "updated": 1, "deleted": 0}
    sink |= {"refresh": "incremental", "refresh_method": "merge", "saved_ms": 2500}
    sink |= {"files_read": 1, "files_total": 1200}
    show(page, {"operators": [operator(n, [n - 1]) for n in (1, 2, 3)], "stages": stages, "sinks": [sink]})
    titles = page.get_by_label("Time per stage").locator(".what").all_inner_texts()
    assert titles == ["Stage 1: op 2 and 1 before it", "Stage 2: op 3"]
    assert "2 inserted · 1 updated · 0 deleted" in page.get_by_label("Data").text_content()
    refresh = page.get_by_label("Refresh").locator(".what, .value, .note").all_text_contents()
    assert refresh == ["incremental by merge", "about 2.5 s saved", "1 of 1,200 files read"]


def test_a_chain_of_thousands_is_drawn(page):
    show(page, {"operators": [operator(number, [number - 1]) for number in range(2000)]})
    assert page.locator(".node").count() == 2000


def test_real_loop_is_drawn_in_a_notebook_frame_light_and_dark(page, make_plan):
    plan = make_plan()
    assert plan.load_collection([1]).repeat(3, lambda numbers: numbers.map(lambda n: 2 * n)).collect() == [8]
    explanation = plan.explanations[-1]
    assert explanation.to_html() == render_html([explanation.to_dict()])
    page.set_content(render_frame([explanation.to_dict()]))
    frame = page.frame_locator("iframe")
    assert frame.locator(".loop").text_content() == "↻ 3 rounds"
    backgrounds = set()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        page.set_content(explanation.to_html())
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2
