import pytest
import torch

from avatartex.benchmarks.poisson_reference import exact_fuse, random_problem
from avatartex.core.errors import AvatarTexError
from avatartex.core.pixels import erode, sample
from avatartex.core.texture import fuse
from avatartex.core.texture.atlas import atlas
from avatartex.core.texture.fuse import poisson_fuse
from avatartex.core.texture.seams import seam_texels
from avatartex.tests.made_heads import person

LEVEL = 1 / 255


@pytest.mark.parametrize("keep_colour", [0, 1])
@pytest.mark.parametrize(
    ("size", "soft", "share"),
    [((64, 64), False, 0.35), ((131, 197), True, 0.6), ((256, 255), False, 0.97), ((384, 384), False, 0.35)],
)
def test_matches_an_exact_solve(size, soft, share, keep_colour):
    source, mask, base = random_problem(size, size[0], soft, share)
    result = poisson_fuse(source, mask, base, keep_colour=keep_colour)
    assert (result - exact_fuse(source, mask, base, keep_colour)).abs().max() < LEVEL / 2
    assert torch.equal(result[mask == 0], base[mask == 0])


@pytest.mark.parametrize("keep_colour", [0, 1])
def test_matches_an_exact_solve_across_seams(keep_colour):
    head = person(0)
    source, mask, base = random_problem((256, 256), 1, soft=True, share=0.2)
    covered = atlas(head.template, 256).covered
    result = poisson_fuse(source, 1 - mask, base, head, keep_colour)
    exact = exact_fuse(source, 1 - mask, base, keep_colour, covered, seam_texels(head.template, 256))
    assert (result - exact)[covered].abs().max() < LEVEL / 2


def test_large_textures_give_the_same_channel_by_channel(monkeypatch):
    problem = random_problem((96, 96), 2)
    whole = poisson_fuse(*problem)
    monkeypatch.setattr(fuse, "_TEXELS_AT_ONCE", 0)
    assert (poisson_fuse(*problem) - whole).abs().max() < LEVEL / 2


def test_a_clone_of_a_tinted_copy_is_the_base():
    _, mask, base = random_problem((128, 128), 3)
    source = (base + 0.2) * mask[..., None]  # black where it is not trusted, as a projection is
    assert (poisson_fuse(source, mask, base, keep_colour=0) - base).abs().max() < LEVEL / 2


def test_the_trusted_part_keeps_its_colour_and_shows_no_edge():
    mask = torch.zeros(512, 512)
    mask[100:400, 100:400] = 1
    result = poisson_fuse(torch.full((512, 512, 3), 0.7), mask, torch.full((512, 512, 3), 0.6))
    assert (result[erode(mask, 40) == 1] - 0.7).abs().max() < LEVEL / 2
    assert result.diff(dim=0).abs().max() < 0.015


def test_a_step_across_the_seam_behind_the_head_goes():
    head = person(0)
    skin = head.template.faces_of("skin")
    vertex, uvs = head.template.triangles[skin].flatten(), head.template.triangle_uvs[skin].flatten(0, 1)
    ramp = torch.linspace(0.3, 0.7, 256).view(1, -1, 1).expand(256, -1, 3)

    def largest_step(texture):
        values = sample(texture, uvs)[:, 0]
        ends = [
            torch.zeros(len(head.vertices)).scatter_reduce(0, vertex, values, way, include_self=False)
            for way in ("amax", "amin")
        ]
        return (ends[0] - ends[1]).max()

    assert largest_step(poisson_fuse(ramp, torch.ones(256, 256), ramp)) > 0.3
    assert largest_step(poisson_fuse(ramp, torch.ones(256, 256), ramp, head)) < 0.08
    assert largest_step(poisson_fuse(ramp, torch.ones(256, 256), ramp, head, keep_colour=0)) < 0.015


@pytest.mark.parametrize("keep_colour", [0, 1])
def test_empty_and_full_masks_and_other_sizes(keep_colour):
    source, _, base = random_problem((64, 64), 4)
    assert torch.equal(poisson_fuse(source, torch.zeros(8, 8), base, None, keep_colour), base)
    assert torch.allclose(poisson_fuse(source, torch.ones(8, 8), base, None, keep_colour), source, atol=1e-5)
    assert poisson_fuse(source[:32, :20], torch.ones(9, 9), base, None, keep_colour).shape == base.shape


def test_bad_input_is_refused():
    source, mask, base = random_problem((64, 80), 5)
    with pytest.raises(AvatarTexError, match="square"):
        poisson_fuse(source, mask, base, person(0))
    with pytest.raises(AvatarTexError, match="not numbers"):
        poisson_fuse(source * torch.nan, mask, base)
    with pytest.raises(AvatarTexError, match="0 to 1"):
        poisson_fuse(source, mask, base, keep_colour=2)
