"""Pins survive editors and loaders, belong to one picture, and bend their neighbours."""

import io
import json
import random

import pytest
import torch
from PIL import Image
from safetensors.torch import load_file

from avatartex import AvatarTexError
from avatartex.core.face import numbering
from avatartex.core.face.models import PARSER_FILE
from avatartex.core.face.pinning import apply_pins, pins_suffice, starting_points
from avatartex.core.face.warp import place_mean_face
from avatartex.core.formats.images import load_image
from avatartex.core.formats.pins import (
    PIN_LANDMARKS,
    PicturePins,
    dump_pins,
    fingerprint,
    load_pins,
    parse_pins,
    pins_for,
)

MEAN = load_file(PARSER_FILE)["mean_face"].float()


@pytest.fixture
def image(portrait):
    return load_image(portrait)


@pytest.fixture
def pins(image):
    return (PicturePins(fingerprint(image), {"chin": (200.5, 310.0), "left_iris": (230.0, 150.25)}),)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_a_file_reads_back_as_windows_saves_it(pins, tmp_path, encoding):
    (path := tmp_path / "pins.json").write_bytes(dump_pins(pins).replace("\n", "\r\n").encode(encoding))
    assert load_pins(path) == pins


def test_pins_follow_their_picture_through_other_loaders(pins, image, portrait):
    stored = io.BytesIO()
    Image.open(portrait).save(stored, "JPEG", quality=85)
    display_p3_to_srgb = torch.tensor([[1.2249, -0.2247, 0], [-0.042, 1.0419, 0], [-0.0197, -0.0786, 1.0979]])
    converted = (image**2.2 @ display_p3_to_srgb.T).clamp(0, 1) ** (1 / 2.2)
    for same in (image, image.half(), load_image(Image.open(stored)), converted):
        assert pins_for(pins, same) == pins[0]


def test_pins_never_apply_to_another_picture(pins, image):
    retouched = image.clone()
    retouched[200:212, 190:220] *= 0.6
    for other in (image.flip(1), image.roll(4, 0), image[1:], retouched, torch.full_like(image, 0.5)):
        assert pins_for(pins, other) is None
    both = (PicturePins(fingerprint(retouched), {"chin": (1.0, 2.0)}), *pins)
    assert [pins_for(both, one) for one in (retouched, image)] == list(both)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 2', "version"),
        ('"chin"', '"chinn"', "no pin called 'chinn'"),
        ("200.5", "NaN", "pair of numbers"),
        ("200.5", "true", "pair of numbers"),
        ("200.5", "9" * 5000, "pair of numbers"),
        ("200.5", "1e9", "outside"),
        ('=="', '"', "fingerprint"),
        ('"pictures"', '"images"', "pictures"),
        ("{", "[" * 100_000, "not valid JSON"),
    ],
    ids=lambda value: value[:16],
)
def test_mistakes_are_named(pins, old, new, message):
    with pytest.raises(AvatarTexError, match=message):
        parse_pins(dump_pins(pins).replace(old, new, 1))


def test_any_change_gives_usable_pins_or_a_clear_error(pins, image):
    text = json.dumps(json.loads(dump_pins(pins)))
    places, outcomes = [*range(60), *range(len(text) - 80, len(text))], set()
    for seed in range(400):
        chance = random.Random(seed)
        at, piece = (
            chance.choice(places),
            chance.choice(["", "0", "-", "[]", "null", '"', "\\ud800", "é", "e9"]),
        )
        try:
            pins_for(parse_pins(text[:at] + piece + text[at + chance.randrange(4) :]), image[:8, :8])
            outcomes.add("read")
        except AvatarTexError:
            outcomes.add("refused")
    assert outcomes == {"read", "refused"}


def test_a_pin_bends_its_neighbours_and_leaves_the_rest():
    points = MEAN[:, :2] * 100
    x, y = points[numbering.CHIN].tolist()
    moves = apply_pins(points, {numbering.CHIN: (x, y + 20)}, MEAN) - points
    jaw = moves[[152, 377, 400, 378, 379], 1]  # from the chin to the next handle
    assert jaw[0] == pytest.approx(20, abs=0.01) and jaw[-1].abs() < 0.01
    assert (jaw.diff() < 0).all() and (jaw.diff() > -9).all()
    assert moves[numbering.EYE["left"] + numbering.IRIS["left"] + numbering.LIPS].abs().max() < 1.5


def test_an_iris_pin_moves_the_whole_iris_and_no_lid():
    points = MEAN[:, :2] * 100
    x, y = points[468].tolist()
    moves = apply_pins(points, {468: (x + 6, y)}, MEAN) - points
    torch.testing.assert_close(moves[468:473], torch.tensor([[6.0, 0]] * 5), atol=1e-3, rtol=0)
    assert moves[: numbering.ON_SKIN].abs().max() < 1e-3


def test_pins_alone_recover_a_turned_face():
    truth = MEAN @ torch.tensor([[0.85, 0.17], [-0.2, 0.98], [0.48, 0.1]]) * 100 + 300
    leaders = [33, 263, 4, 61, 291, 152, 234]
    assert (place_mean_face(leaders, truth[leaders], MEAN) - truth).norm(dim=1).mean() < 3


def test_pins_in_a_line_do_not_suffice():
    assert not pins_suffice({10: (50, 10), 4: (50, 50), 152: (50.5, 90)})
    assert pins_suffice({468: (30, 30), 473: (70, 30), 152: (50, 90)})


def test_starting_points_make_an_upright_face_inside_the_picture():
    points = starting_points(torch.zeros(300, 500, 3))
    assert points.keys() == PIN_LANDMARKS.keys()
    assert all(0 < x < 500 and 0 < y < 300 for x, y in points.values())
    assert points["forehead"][1] < points["nose_tip"][1] < points["chin"][1]
    assert points["right_iris"][0] < points["left_iris"][0]
