"""UV Project and the completion, on exact views of a head whose texture is known."""

from dataclasses import replace
from functools import cache

import pytest
import torch

from avatartex import AvatarTexError
from avatartex.core.face import numbering
from avatartex.core.pixels import blur, pixel_centres, sample, smoothstep
from avatartex.core.texture.atlas import atlas
from avatartex.core.texture.complete import complete
from avatartex.core.texture.merge import merge_views
from avatartex.core.texture.project import project
from avatartex.tests.made_heads import grainy_skin, person
from avatartex.tests.sitters import camera, photograph

SIZE = 512
SKIN, HAIR = torch.tensor([0.78, 0.6, 0.5]), torch.tensor([0.35, 0.2, 0.1])
HEAD = person(1, 0.5)
TEMPLATE = HEAD.template
SCALP = smoothstep(0.4, 0.6, TEMPLATE.regions["scalp"])


def baked(values):
    return atlas(TEMPLATE, SIZE).bake(values.reshape(len(HEAD.vertices), -1).float()).squeeze(-1)


def near(landmark, radius):
    middle = TEMPLATE.landmarks[[landmark]].on(HEAD.vertices)
    return (baked(HEAD.vertices) - middle).norm(dim=-1) < radius


@cache
def truth(bald=False):
    streaks = blur(torch.randn(1, SIZE, 1, generator=torch.Generator().manual_seed(2)), 1)
    texture = grainy_skin(SKIN.tolist(), SIZE).lerp(
        HAIR * (1 + 0.4 * streaks), baked(SCALP)[..., None] * (not bald)
    )
    return atlas(TEMPLATE, SIZE).pad(texture.where(~near(280, 0.003)[..., None], SKIN * 0.5))  # with a mole


@cache
def seen(yaw=0, bald=False):
    return photograph(HEAD, truth(bald), camera(yaw, 640), SCALP * (not bald))


def projected(head, exclude=None):
    return merge_views(*project(head, SIZE, exclude))


@cache
def completed(yaw=0, bald=False):
    return complete(seen(yaw, bald), *projected(seen(yaw, bald)))


def grain(texture, where):
    return float((texture - blur(texture, 2))[where].abs().mean())


BACK = baked((HEAD.vertices[:, 2] < -0.04) & (TEMPLATE.regions["scalp"] > 0.99)) > 0.99
NAPE = baked((HEAD.vertices[:, 2] < -0.02) & (HEAD.vertices[:, 1] < -0.09)) > 0.99


@pytest.mark.parametrize("yaw", [0, 40])
def test_what_is_seen_comes_back_and_nothing_else_does(yaw):
    texture, confidence = projected(seen(yaw))
    assert (texture - truth())[confidence > 0.9].square().mean().sqrt() < 0.012
    assert confidence[near(151, 0.015) | near(280, 0.01)].min() > 0.8  # the forehead, and the mole
    assert not confidence[baked(HEAD.vertices)[..., 2] < -0.075].any()
    red, green, blue = texture[confidence > 0.05].unbind(-1)
    assert (green < red).all(), "the backdrop got in"
    assert (blue > 0.7).float().mean() < 1e-4 and blue.max() < 0.8, "the eyes' whites got in"


def test_the_nose_hides_the_cheek_behind_it():
    confidence = projected(seen(50))[1]
    assert confidence[near(203, 0.003)].max() < 0.05 and confidence[near(423, 0.003)].min() > 0.8


def test_fine_lines_are_filtered_in_a_small_texture():
    face = seen().views[0].face
    stripes = SKIN * (1 + 0.2 * (pixel_centres(face.image.shape[:2])[..., :1] * 2.6).sin())
    head = replace(seen(), views=(replace(seen().views[0], face=replace(face, image=stripes)),))
    texture, confidence = project(head, 128)
    assert (texture - SKIN)[confidence > 0.9].abs().mean() < 0.01


def test_an_excluded_part_and_a_fringe_with_its_shadow_are_not_used():
    view, size = seen().views[0], seen().views[0].camera.size
    x, y = (pixel_centres(size) - view.face.landmarks[151]).unbind(-1)
    fringe, shadow = (((x - 40).abs() < width) & (y < 10) for width in (14, 24))
    image = view.face.image.where(~shadow[..., None], SKIN * 0.55).where(~fringe[..., None], HAIR)
    lock = fringe.repeat_interleave(2, 0).repeat_interleave(2, 1) * view.face.masks["person"]
    masks = view.face.masks | {
        "hair": view.face.masks["hair"].maximum(lock),
        "skin": view.face.masks["skin"] * (1 - lock),
    }
    head = replace(seen(), views=(replace(view, face=replace(view.face, image=image, masks=masks)),))
    exclude = ((pixel_centres(size) - view.face.landmarks[280]).norm(dim=-1) < 20).float()
    whole = complete(head, *projected(head, exclude))
    for where in (near(337, 0.012), near(280, 0.003)):
        assert (whole[where] - SKIN).abs().mean() < 0.025


def test_hair_and_skin_carry_on_behind_with_their_grain():
    for where, colour in ((BACK, HAIR), (NAPE, SKIN)):
        assert completed()[where].mean(0).tolist() == pytest.approx(colour.tolist(), abs=0.04)
        assert 0.2 < grain(completed(), where) / grain(truth(), where) < 2


def test_a_bald_head_stays_bald():
    assert (completed(bald=True)[BACK] - SKIN).abs().max() < 0.12


def test_the_far_side_comes_from_the_near_one():
    assert completed(50)[near(50, 0.002)].mean() < 0.75 * SKIN.mean()  # the mole's mirror image


def test_no_seam_shows_at_the_back():
    layout = atlas(TEMPLATE, SIZE)
    corners, colours = layout.triangles.flatten(), sample(completed(40), layout.uvs).flatten(0, 1).mean(1)
    low, high = (
        torch.zeros(len(HEAD.vertices)).scatter_reduce(0, corners, colours, way, include_self=False)
        for way in ("amin", "amax")
    )
    on_seam = high > low
    assert on_seam.sum() > 30 and (high - low)[on_seam].mean() < 0.015


def test_seen_texels_are_untouched_and_the_seed_changes_only_the_rest():
    texture, confidence = projected(seen())
    same, other = (complete(seen(), texture, confidence, seed) for seed in (0, 1))
    assert torch.equal(same, completed()) and not torch.equal(same[BACK], other[BACK])
    assert torch.allclose(other[confidence == 1], texture[confidence == 1], atol=1e-6)


def test_views_that_disagree_by_a_few_pixels_leave_no_ghost():
    def shifted(view):
        return replace(view, face=replace(view.face, image=view.face.image.roll(3, 0)))

    views = (seen().views[0], shifted(seen(-30).views[0]), shifted(seen(30).views[0]))
    merged, single = (projected(replace(HEAD, views=each)) for each in (views, views[:1]))
    face = (baked(TEMPLATE.regions["face"]) > 0.99) & (single[1] > 0.99) & ~near(numbering.NOSE_TIP, 0.03)
    assert grain(merged[0], face) > 0.9 * grain(single[0], face)
    assert merged[1].sum() > 1.2 * single[1].sum()


def test_a_head_with_no_picture_is_refused_and_an_unseen_one_is_still_painted():
    with pytest.raises(AvatarTexError, match="no picture"):
        project(HEAD, SIZE)
    whole = complete(seen(), *projected(seen(), torch.ones(4, 4)))
    assert whole.isfinite().all() and whole[NAPE].mean() > 0.4
