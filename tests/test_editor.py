"""The shipped workflows and the pin editor, in Chromium."""

import json

import numpy as np
import pytest
from PIL import Image, ImageDraw

from avatartex.core.formats.pictures import encode_png
from avatartex.core.formats.pins import parse_pins
from avatartex.core.headless.workflow import SHIPPED, load_workflow
from avatartex.tests.heads import saved_files, skin_of
from avatartex.tools.browser import queue, wait_until_ready

NAMES = sorted(path.stem for path in SHIPPED.glob("*.json"))


def open_workflow(page, graph):
    page.evaluate("graph => app.loadGraphData(graph)", graph)


def shipped(name):
    return json.loads((SHIPPED.parent / f"{name}.json").read_text(encoding="utf-8"))


def set_widget(page, node, name, value):
    script = (
        "([id, name, value]) => { app.graph.getNodeById(id).widgets.find(w => w.name == name).value = value }"
    )
    page.evaluate(script, [node, name, value])


def pins_text(page):
    return page.evaluate("async () => (await app.graphToPrompt()).output[2].inputs.pins")


def handle(page, name):
    box = page.locator(f"circle[data-pin={name}]").bounding_box()
    return np.array([box["x"] + box["width"] / 2, box["y"] + box["height"] / 2])


def drag(page, name, by):
    start = handle(page, name)
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*(start + by), steps=2)
    page.mouse.up()


def press(page, label):
    page.locator(".avatartex-pins").get_by_role("button", name=label).click()


def without_preview(graph):
    """Drawing the 3D view in software takes longer than all the rest."""
    preview = next(node["id"] for node in graph["nodes"] if node["type"] == "Preview3D")
    nodes = [node for node in graph["nodes"] if node["id"] != preview]
    return graph | {"nodes": nodes, "links": [link for link in graph["links"] if link[3] != preview]}


def test_every_workflow_has_its_editor_form_and_thumbnail():
    for files in (SHIPPED.parent.glob("*.json"), SHIPPED.parent.glob("*.jpg")):
        assert sorted(path.stem for path in files) == NAMES


@pytest.mark.parametrize("name", NAMES)
def test_the_editor_form_equals_the_api_form(page, name):
    graph, expected = shipped(name), load_workflow(name)
    open_workflow(page, graph)
    exported = page.evaluate("async () => (await app.graphToPrompt()).output")
    assert {key: node.get("class_type") for key, node in exported.items()} == {
        key: node["class_type"] for key, node in expected.items()
    }
    for key, node in expected.items():
        assert node["inputs"].items() <= exported[key]["inputs"].items(), node["class_type"]
    assert "randomize" not in json.dumps(graph)


def test_a_dragged_pin_survives_saving_and_changes_the_head(page, comfy):
    open_workflow(page, without_preview(shipped("quick")))
    set_widget(page, 4, "size", 128)
    before = skin_of(saved_files(comfy, comfy.wait(queue(page)))["head.glb"]).vertices

    span = handle(page, "chin") - handle(page, "forehead")
    page.mouse.move(*handle(page, "nose_tip"))
    page.mouse.wheel(0, 150)
    page.wait_for_timeout(300)
    zoomed = handle(page, "chin") - handle(page, "forehead")
    assert 0.6 < zoomed[1] / span[1] < 0.9

    drag(page, "chin", zoomed * 0.1)
    one = pins_text(page)
    drag(page, "nose_tip", [8, 0])
    assert set(parse_pins(pins_text(page))[0].points) == {"chin", "nose_tip"}
    press(page, "Reset")
    assert pins_text(page) == ""
    press(page, "Undo")
    press(page, "Undo")
    assert pins_text(page) == one

    saved = json.dumps(page.evaluate("app.graph.serialize()"))
    page.evaluate("localStorage.clear(); sessionStorage.clear()")
    page.reload()
    wait_until_ready(page)
    open_workflow(page, json.loads(saved))
    assert pins_text(page) == one
    after = skin_of(saved_files(comfy, comfy.wait(queue(page)))["head.glb"]).vertices
    assert 0.003 < np.abs(after - before).max() < 0.04
    assert page.locator("circle.pinned").get_attribute("data-pin") == "chin"

    # They belong to that picture alone.
    set_widget(page, 1, "image", "avatartex_painting.jpg")
    press(page, "Find")
    page.get_by_text("Pins are kept for 1 picture not shown").wait_for()
    assert page.locator("circle.pinned").count() == 0


def test_pins_alone_make_a_head_where_no_face_is_found(page, comfy):
    picture = Image.new("RGB", (300, 300), "white")
    ImageDraw.Draw(picture).ellipse((50, 20, 250, 280), "green")
    open_workflow(page, without_preview(shipped("quick")))
    set_widget(page, 1, "image", comfy.upload(encode_png(picture)))
    set_widget(page, 4, "size", 128)
    press(page, "Find")
    page.get_by_text("No face found. Drag").wait_for()
    page.keyboard.press("Escape")
    for name in ("chin", "left_eye_outer", "right_eye_outer"):
        drag(page, name, [0, 3])
    assert "head.glb" in saved_files(comfy, comfy.wait(queue(page)))
