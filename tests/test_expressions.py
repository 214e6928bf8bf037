from dataclasses import replace

import pytest
import torch

from avatartex.core.asset.assemble import assemble
from avatartex.core.asset.finish import Finish
from avatartex.core.asset.poses import blended, parse_poses
from avatartex.core.errors import AvatarTexError
from avatartex.core.face.find import find_face, load_face_models
from avatartex.core.formats.images import load_image
from avatartex.core.formats.template import builtin_template
from avatartex.core.geometry.expression import expression_offsets, sealed
from avatartex.core.geometry.portrait_fit import fit_portrait
from avatartex.core.geometry.tuck import tucked
from avatartex.core.head import Head
from avatartex.tests.made_heads import grainy_skin, person, shapes
from avatartex.tests.rays import eyeball_showing, teeth_showing

SHUT_LIPS = [{}, {"mouthSmile": 1}, {"mouthPucker": 1}, {"jawLeft": 0.5}, {"jawOpen": 0.4, "mouthClose": 0.4}]


def check_closes(head, mesh):
    asset = assemble(head, grainy_skin(size=64), Finish(mesh=mesh))
    assert eyeball_showing(asset, head, {}, [(0, 0)]) > 0.005
    assert eyeball_showing(asset, head, {"eyeBlink": 1}) == 0
    assert teeth_showing(asset, head, {"jawOpen": 0.5}, [(0, 0)]) > 0.002
    assert [teeth_showing(asset, head, weights) for weights in SHUT_LIPS] == [0] * len(SHUT_LIPS)


@pytest.mark.parametrize("mesh", ["full", "light"])
@pytest.mark.parametrize("shape", ["mean", "first", "second", "unusual", "narrow eyes", "anime"])
def test_no_eyeball_shows_through_a_blink_and_no_tooth_through_shut_lips(shape, mesh):
    check_closes(shapes()[shape], mesh)


@pytest.mark.parametrize(
    "name",
    [
        "photo_man_beard_laugh",
        "photo_old_woman_east_asian",
        "style_anime_flat_blonde",
        "style_cartoon3d_blond",
    ],
)
def test_fitted_heads_close_too(name, data, models):
    face = find_face(load_image(data / "portraits" / f"{name}.jpg"), load_face_models(models))
    check_closes(fit_portrait([face], builtin_template()), "full")


def test_a_chink_between_the_lips_does_not_shrink_the_teeth(models, portrait):
    face = find_face(load_image(portrait.with_stem("avatartex_cartoon")), load_face_models(models))
    head = fit_portrait([face], builtin_template())
    teeth = head.template.vertices_of("teeth_upper")
    assert tucked(head.template, head.vertices)[teeth, 0].std() > 0.9 * head.vertices[teeth, 0].std()
    check_closes(head, "full")


def test_the_templates_own_blink_would_not_cover_huge_eyes():
    head = shapes()["anime"]
    template = head.template
    blinks = [name.startswith("eyeBlink") for name in template.expression_names]
    naive = Head(template, head.vertices + template.expressions[blinks].sum(0))
    assert eyeball_showing(assemble(naive, grainy_skin(size=64)), head, {}) > 0.02


def test_the_lash_line_of_a_huge_eye_comes_down_in_one_piece():
    head = shapes()["anime"]
    template = head.template
    drop = expression_offsets(head)[template.expression_names.index("eyeBlinkLeft"), :, 1]
    top, bottom = template.landmarks[[386, 374]].on(head.vertices)
    aside, above, ahead = (head.vertices - top).T
    band = (aside.abs() < 0.002) & (above > 0) & (above < 0.3 * (top - bottom)[1]) & (ahead > 0)
    band = drop[band & template.vertices_of("skin")]
    assert len(band) > 4 and band.max() < 0.85 * band.min() < -0.005


def test_lower_teeth_follow_the_jaw_as_one_and_upper_teeth_stay():
    head = person(1)
    template = head.template
    opened = head.vertices + expression_offsets(head)[template.expression_names.index("jawOpen")]
    upper, lower = template.vertices_of("teeth_upper"), template.vertices_of("teeth_lower")
    assert (opened - head.vertices)[upper].abs().max() < 1e-4
    assert (opened - head.vertices)[lower, 1].mean() < -0.015
    assert (torch.pdist(opened[lower]) - torch.pdist(head.vertices[lower])).abs().max() < 0.003


def test_expressions_grow_with_the_head():
    head = person(0, 0)
    large = replace(head, vertices=head.vertices * 1.3)
    smile = head.template.expression_names.index("mouthSmileLeft")
    assert (expression_offsets(large)[smile] - 1.3 * expression_offsets(head)[smile]).abs().max() < 5e-4


def test_an_open_mouth_is_not_sealed():
    template = builtin_template()
    opened = template.vertices + 0.3 * template.expressions[template.expression_names.index("jawOpen")]
    assert torch.equal(sealed(template, opened), opened)


@pytest.mark.parametrize(
    "text",
    [
        "jawOpen=0.5, eyeBlink",
        "\ufeffJAWOPEN : 0,5;\r\neyeblinkleft 1\teyeBlinkRight=1.0,",
        '{"jawOpen": 5e-1, "eyeBlinkLeft": 1, \u201ceyeBlinkRight\u201d:\u00a01}',
    ],
)
def test_weights_are_read_as_people_type_them(text):
    poses = parse_poses(text, builtin_template().expression_names)
    assert poses == [{"jawOpen": 0.5, "eyeBlinkLeft": 1, "eyeBlinkRight": 1}]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("jawOpn=1", "Try jawOpen"),
        ("jawOpen=50", "1 for all"),
        ("jawOpen=", "Cannot read"),
        ("0.5", "Cannot read"),
        ("jawOpen=0.5.1", "Cannot read"),
    ],
)
def test_bad_weights_are_refused(text, message):
    with pytest.raises(AvatarTexError, match=message):
        parse_poses(text, builtin_template().expression_names)


def test_poses_are_spread_over_the_frames():
    frames = blended(parse_poses("-> jawOpen ->", ["jawOpen"]), 5)
    assert [frame["jawOpen"] for frame in frames] == [0, 0.5, 1, 0.5, 0]
