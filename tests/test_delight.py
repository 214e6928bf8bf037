"""Delight, on known skin under known light. The true head differs in shape from the fitted one."""

from dataclasses import replace
from functools import cache

import pytest
import torch

from avatartex.core.colour import to_linear, to_srgb
from avatartex.core.errors import AvatarTexError
from avatartex.core.face import numbering
from avatartex.core.geometry.mesh import vertex_normals
from avatartex.core.pixels import blur, smoothstep
from avatartex.core.texture.atlas import atlas
from avatartex.core.texture.delight import delight
from avatartex.tests.made_heads import face_camera, grainy_skin, person, seen_in

SIZE = 384
FAIR, DARK = (0.8, 0.62, 0.53), (0.33, 0.21, 0.16)
SIDE, TOP, OTHER_SIDE = (0.75, 0.4, 0.53), (0.0, 0.8, 0.6), (-0.9, 0.0, 0.44)


@cache
def scene():
    """The fitted head, and maps of the true head's places, normals and visible part."""
    head, true = seen_in(person(0, 0), face_camera(), torch.zeros(400, 360, 3)), person(5, 0.5)
    layout = atlas(head.template, SIZE)
    normals = layout.bake(vertex_normals(true.vertices, head.template.triangles))
    return head, layout.bake(head.vertices), normals, smoothstep(0.15, 0.5, normals[..., 2])


def spot(landmark, radius):
    head, places, _, _ = scene()
    middle = head.template.landmarks[[landmark]].on(head.vertices)[0]
    return smoothstep(radius, radius * 0.7, (places - middle).norm(dim=-1))


def lit(albedo, lamp, shadow=0.0, gloss=0.0):
    _, _, normals, seen = scene()
    lamp = torch.tensor(lamp)
    direct = (normals @ lamp).clamp(min=0) * (1 - shadow)
    halfway = torch.nn.functional.normalize(lamp + torch.tensor([0, 0, 1]), dim=0)
    shine = gloss * (normals @ halfway).clamp(min=0) ** 30
    return (
        to_srgb(to_linear(albedo) * (0.2 + 0.95 * direct)[..., None] + shine[..., None])
        * (seen > 0)[..., None]
    )


def delit(texture, strength=1.0):
    head, _, _, seen = scene()
    return delight(head, texture[None], seen[None], strength)[0]


def decibels(texture, albedo):
    """PSNR over the seen skin after one gain, since a picture cannot tell bright skin from bright light."""
    ours, truth = texture[scene()[3] > 0.5], albedo[scene()[3] > 0.5]
    return float(-10 * (ours * (ours * truth).sum() / ours.square().sum() - truth).square().mean().log10())


def mean_in(texture, where):
    return texture[where > 0.9].mean(0)


@pytest.mark.parametrize("lamp", [SIDE, TOP, OTHER_SIDE])
@pytest.mark.parametrize("tone", [FAIR, DARK])
def test_shading_goes_and_the_skin_keeps_its_tone(tone, lamp):
    albedo = grainy_skin(tone, SIZE)
    picture = lit(albedo, lamp)
    result = delit(picture)
    assert decibels(result, albedo) > max(decibels(picture, albedo) + 6, 24)
    face = (
        atlas(scene()[0].template, SIZE).bake(scene()[0].template.regions["face"][:, None])[..., 0]
        * scene()[3]
    )
    before, after = (each[face > 0.9].median(0).values for each in (picture, result))
    assert after.tolist() == pytest.approx(before.tolist(), rel=0.15)
    assert (after / after.sum()).tolist() == pytest.approx(
        (torch.tensor(tone) / sum(tone)).tolist(), abs=0.015
    )


def test_a_cast_shadow_and_a_highlight_are_softened():
    albedo, shadow = grainy_skin(DARK, SIZE), spot(280, 0.014)
    matte = lit(albedo, SIDE)
    for marred in (lit(albedo, SIDE, shadow=shadow), lit(albedo, SIDE, gloss=0.08)):
        where = ((marred - matte).abs().mean(-1) > 0.06) & (scene()[3] > 0.5)
        assert (delit(marred) - delit(matte))[where].abs().mean() < 0.45 * (marred - matte)[
            where
        ].abs().mean()


def test_a_mole_a_tattoo_lipstick_and_a_beard_stay():
    head, places, _, _ = scene()
    lips = atlas(head.template, SIZE).bake(head.template.regions["lips"][:, None])[..., 0]
    chin = head.template.landmarks[[numbering.CHIN]].on(head.vertices)[0]
    beard = smoothstep(0.024, 0.018, (places[..., 1] - chin[1]).abs()) * (places[..., 2] > 0.07)
    hairs = blur(torch.rand(SIZE, SIZE, 1, generator=torch.Generator().manual_seed(1)), 0.6)
    marks = [
        (spot(280, 0.0028), torch.tensor([0.42, 0.3, 0.25])),
        (spot(50, 0.01), torch.tensor([0.25, 0.3, 0.38])),
        (lips, torch.tensor([0.6, 0.12, 0.18])),
        (beard, torch.tensor([0.6, 0.45, 0.36]) * hairs),
    ]
    albedo = grainy_skin(FAIR, SIZE)
    for where, colour in marks:
        albedo = albedo.lerp(colour, where[..., None])
    result, forehead = delit(lit(albedo, SIDE)), spot(151, 0.012)
    for where, _ in marks:
        where = where * scene()[3]
        ours, truth = (mean_in(each, where) / mean_in(each, forehead) for each in (result, albedo))
        assert ours.tolist() == pytest.approx(truth.tolist(), abs=0.15)


def test_even_light_and_flat_art_come_back_unchanged():
    even = grainy_skin(FAIR, SIZE) * (0.9 + 0.1 * scene()[2][..., 2:])
    cel_shaded = torch.tensor(FAIR) * (1 - 0.35 * (scene()[1][..., 1:2] > 0.06))
    for texture in (even, cel_shaded):
        assert torch.equal(delit(texture), texture)


def test_strength_goes_from_nothing_to_all():
    albedo = grainy_skin(FAIR, SIZE)
    picture = lit(albedo, SIDE)
    before = picture.clone()
    none, half, whole = (delit(picture, strength) for strength in (0, 0.5, 1))
    assert torch.equal(none, before)
    assert torch.equal(picture, before)
    assert decibels(none, albedo) + 2 < decibels(half, albedo) < decibels(whole, albedo) - 2


def test_each_view_has_its_own_light_and_an_empty_one_is_left_alone():
    head, _, _, seen = scene()
    albedo = grainy_skin(FAIR, SIZE)
    textures = torch.stack([lit(albedo, SIDE), lit(albedo, OTHER_SIDE), torch.zeros_like(albedo)])
    result = delight(replace(head, views=head.views * 3), textures, torch.stack([seen, seen, seen * 0]), 1)
    assert min(decibels(each, albedo) for each in result[:2]) > 24
    assert not result[2].any()


def test_bad_input_is_refused():
    head, _, _, seen = scene()
    with pytest.raises(AvatarTexError, match="0 to 1"):
        delit(grainy_skin(size=SIZE), 2)
    with pytest.raises(AvatarTexError, match="UV Project"):
        delight(head, torch.zeros(2, SIZE, SIZE, 3), seen.expand(2, -1, -1), 1)
