"""W-Optimize, learned inpainting and the guide, on small random networks."""

from dataclasses import replace

import pytest
import torch
import torchvision
from safetensors.torch import save_file

import avatartex
from avatartex import AvatarTexError
from avatartex.core.face import numbering
from avatartex.core.face.models import load_face_models
from avatartex.core.formats.inpainter import load_inpainter, load_vae, save_inpainter
from avatartex.core.formats.stylegan import load_stylegan, save_stylegan
from avatartex.core.formats.template import builtin_template
from avatartex.core.formats.vgg import load_vgg
from avatartex.core.networks.inpainter import noise_schedule
from avatartex.core.pipeline.learned import load_stylegan_for
from avatartex.core.pixels import dilate, pixel_centres, sample
from avatartex.core.texhub.guide import draw_guide, landmark_uvs
from avatartex.core.texture.atlas import atlas
from avatartex.core.texture.inpaint import inpaint
from avatartex.core.texture.losses import PortraitLoss, portrait_target
from avatartex.core.texture.optimize import optimize_texture
from avatartex.core.texture.project import project
from avatartex.core.texture.refine import refine
from avatartex.core.texture.schedules import SCHEDULES, Phase, Schedule
from avatartex.tests.tiny_networks import seeded, tiny_inpainter, tiny_stylegan, tiny_vae, write_tiny_vgg

SHORT = Schedule([Phase("z", 2, 0.01), Phase("w", 2, 0.01)], [Phase("w+", 3, 0.05)])


@pytest.fixture(scope="module")
def head(models, portrait):
    return avatartex.reconstruct(portrait, size=64, models=models, device="cpu").head


@pytest.fixture(scope="module")
def confidence(head):
    return project(head, 64)[1]


@pytest.fixture(scope="module")
def vgg(tmp_path_factory):
    return load_vgg(write_tiny_vgg(tmp_path_factory.mktemp("vgg") / "vgg.safetensors"))


def noise(*shape, seed=0):
    return torch.rand(*shape, generator=torch.Generator().manual_seed(seed))


def test_vgg_gives_torchvisions_features(tmp_path):
    plan = [8, 8, "M", 8, 8, "M", *([8, 8, 8, 8, "M"] * 3)]
    with seeded(0):
        features = torchvision.models.vgg.make_layers(plan)
    tensors = {f"features.{name}": tensor for name, tensor in features.state_dict().items()}
    save_file(tensors | {"head.fc.weight": torch.zeros(2, 2)}, tmp_path / "vgg.safetensors")
    vgg, images = load_vgg(tmp_path / "vgg.safetensors"), noise(1, 32, 32, 3)
    normalised = torchvision.models.VGG19_Weights.DEFAULT.transforms(crop_size=32, resize_size=32)(
        images.movedim(-1, 1)
    )
    assert vgg.name == "VGG-19 of width 8"
    for got, end in zip(vgg(images, 4), (4, 9, 18, 27), strict=True):
        expected = torch.nn.functional.normalize(features[:end](normalised).movedim(1, -1), dim=-1)
        assert torch.allclose(got, expected, atol=1e-3)


def test_the_target_is_the_portrait_with_its_expression(head):
    view, (textures, confidence) = head.views[0], project(head, 512)
    target = portrait_target(head, view, textures[0], confidence[0], 256)
    xy = target.corner + pixel_centres((256, 256)) * target.side / 256
    portrait = sample(view.face.image, xy / torch.tensor(view.face.image.shape[1::-1]))
    assert target.weight.mean() > 0.15
    assert (target.image - portrait)[target.weight > 0.9].abs().mean() < 0.015

    def chin_row(view):
        made = portrait_target(head, view, textures[0], confidence[0], 256)
        nearest = (made.uv - landmark_uvs(head.template)[numbering.CHIN]).norm(dim=-1).argmin()
        return made.corner[1] + nearest // 256 * made.side / 256

    gaping = view.expression.clone()
    gaping[head.template.expression_names.index("jawOpen")] += 0.8
    assert chin_row(replace(view, expression=gaping)) > chin_row(view) + 5


@pytest.mark.parametrize(("low_precision", "boldness"), [(False, 1), (True, 1), (False, 8)])
def test_fast_finds_a_texture_of_the_generators_own(head, confidence, vgg, low_precision, boldness):
    """Rates that are too bold stand for a generator that is more sensitive to its code."""
    generator, fast = tiny_stylegan(), SCHEDULES["fast"]
    invert = [replace(phase, rate=phase.rate * boldness) for phase in fast.invert]
    truth, schedule = generator.sample(5, truncation=0.7), Schedule(invert, fast.correct, low_precision)
    result = optimize_texture(head, truth, truth[None], confidence, generator, vgg, schedule)
    errors = [(x - truth).abs() for x in (generator.average_texture, result.inverted, result.texture)]
    before, inverted, _ = (error[atlas(head.template, 64).covered].mean() for error in errors)
    assert inverted < (0.5 if boldness == 1 else 0.7) * before
    assert errors[2][confidence[0] > 0.5].mean() < errors[1][confidence[0] > 0.5].mean()


def test_paper_takes_its_700_steps_and_fast_ends_lower(head, vgg):
    generator, seen, calls = tiny_stylegan(), project(head, 64), []
    generator.synthesis.register_forward_pre_hook(lambda _, inputs: calls.append(inputs[0].detach()))
    inputs = (head, seen[0][0] / 2 + 0.25, *seen, generator, vgg)
    paper = optimize_texture(*inputs, SCHEDULES["paper"])
    assert len(calls) == 100 + 500 + 100 + 2  # and the two results
    assert all((ws == ws[:, :1]).all() for ws in calls)  # W, never W+
    for first in (100, 600):  # Adam's first step moves each number by the rate
        assert (calls[first + 1] - calls[first]).abs().median() == pytest.approx(0.001, rel=0.02)
    fast, judge = optimize_texture(*inputs), PortraitLoss(head, *seen, vgg)
    assert judge(fast.texture) + fast.distance < judge(paper.texture) + paper.distance


def test_the_correction_follows_the_delit_picture_not_the_portrait(head, confidence, vgg):
    generator = tiny_stylegan()
    start, delit = generator.sample(1), generator.sample(2, truncation=0.7)
    blind = replace(head.views[0].face, image=torch.zeros_like(head.views[0].face.image))
    results = [
        optimize_texture(each, start, delit[None], confidence, generator, vgg)
        for each in (head, replace(head, views=(replace(head.views[0], face=blind),)))
    ]
    assert torch.equal(results[0].texture, results[1].texture)
    after, before = (
        (x - delit)[confidence[0] > 0.9].abs().mean() for x in (results[0].texture, results[0].inverted)
    )
    assert after < 0.8 * before


def test_masked_texels_count_in_neither_loss(head, confidence, vgg):
    generator, mask = tiny_stylegan(), torch.ones(64, 64)
    mask[:, :32] = 0
    clean = generator.sample(1)
    dirty = torch.where(mask[..., None] > 0, clean, noise(64, 64, 3))

    def result(texture, projected, mask):
        seen = confidence if mask is None else confidence * mask
        return optimize_texture(head, texture, projected[None], seen, generator, vgg, SHORT, mask).texture

    assert torch.equal(result(dirty, dirty, mask), result(clean, clean, mask))
    assert not torch.equal(result(dirty, clean, None), result(clean, clean, None))
    assert not torch.equal(result(clean, dirty, None), result(clean, clean, None))


def test_detail_finer_than_the_generator_draws_stays_unless_it_is_masked(head, confidence, vgg):
    generator, mask = tiny_stylegan(), (torch.arange(256) < 128).float().expand(256, -1)
    stripes = (torch.arange(256) % 2 * 0.1 - 0.05)[:, None, None].expand(-1, 256, 3)

    def stripiness(schedule):
        inputs = (head, 0.5 + stripes, generator.sample(1)[None], confidence, generator, vgg, schedule, mask)
        found = optimize_texture(*inputs).texture * stripes / stripes.square().mean()
        return [float(half.mean()) for half in found.chunk(2, 1)]

    assert stripiness(replace(SHORT, keep_detail=True)) == pytest.approx([1, 0], abs=0.1)
    assert stripiness(SHORT) == pytest.approx([0, 0], abs=0.1)


def test_it_works_in_inference_mode_on_networks_loaded_there(head, confidence, tmp_path):
    save_stylegan(tiny_stylegan(), tmp_path / "g.safetensors")
    with torch.inference_mode():
        networks = (
            load_stylegan(tmp_path / "g.safetensors"),
            load_vgg(write_tiny_vgg(tmp_path / "v.safetensors")),
        )
        texture = noise(128, 128, 3)
        inputs = (head, texture, texture[None, ::2, ::2], confidence.clone(), *networks, SHORT)
        first, again, other = (optimize_texture(*inputs, seed=seed).texture for seed in (0, 0, 1))
    assert first.shape == (128, 128, 3)
    assert torch.equal(first, again) and not torch.equal(first, other)


@pytest.mark.parametrize("name", ["stylegan2", "stylegan3-r"])
def test_snapshots_can_be_optimised(data, head, confidence, vgg, name):
    generator = load_stylegan(data / "reference" / "stylegan" / f"{name}.pkl")
    grey, schedule = (
        torch.full((64, 64, 3), 0.5),
        Schedule(*[[Phase("w+", 3, 0.05, 2, patience=2)]] * 2, True),
    )
    result = optimize_texture(head, grey, grey[None], confidence, generator, vgg, schedule)
    assert result.texture.isfinite().all() and not torch.equal(result.texture, result.inverted)


def test_a_snapshot_that_paints_no_face_is_noticed(data, models, caplog):
    load_stylegan_for(data / "reference" / "stylegan" / "stylegan2.pkl", load_face_models(models))
    assert "stylegan2.pkl may not paint the UV layout" in caplog.text


def test_views_count_by_how_much_they_show(head, confidence, vgg):
    twice, black, white = replace(head, views=head.views * 2), torch.zeros(64, 64, 3), torch.ones(64, 64, 3)

    def loss(trust):
        return PortraitLoss(
            twice, torch.stack([black, white]), torch.cat([confidence, confidence * trust]), vgg
        )(black)

    assert loss(0) < 1e-4 < loss(0.2) < 0.5 * loss(1)


def test_it_shows_previews_and_can_be_cancelled(head, confidence, vgg):
    reports = []

    def progress(done, preview=None):
        reports.append((done, preview))
        if done > 0.7:
            raise KeyboardInterrupt

    texture = noise(64, 64, 3)
    with pytest.raises(KeyboardInterrupt):
        optimize_texture(head, texture, texture[None], confidence, tiny_stylegan(), vgg, progress=progress)
    shares = [done for done, _ in reports]
    assert shares == sorted(shares) and shares[-1] < 1
    assert sum(preview is not None for _, preview in reports) >= 3


def test_what_does_not_belong_together_is_refused(head, confidence, vgg):
    texture, generator = noise(64, 64, 3), tiny_stylegan()
    for inputs, options, reason in [
        ((texture[None], confidence, tiny_stylegan(layout="other")), {}, "layout 'other'"),
        ((texture.expand(2, -1, -1, -1), confidence, generator), {}, "1 views, but 2"),
        ((texture[None], confidence * 0, generator), {}, "mask is empty"),
        ((texture[None], confidence, generator), {"mask": confidence[0] * 0}, "leaves nothing"),
    ]:
        with pytest.raises(AvatarTexError, match=reason):
            optimize_texture(head, texture, *inputs, vgg, SHORT, **options)
    with pytest.raises(AvatarTexError, match="layout 'other'"):
        inpaint(head.template, texture, confidence[0], tiny_inpainter(layout="other"))


def test_inpainting_keeps_the_seen_and_ignores_the_unseen():
    template, model, texture = builtin_template(), tiny_inpainter(), noise(96, 96, 3)
    confidence = torch.zeros(96, 96)
    confidence[20:60, 20:60], confidence[30:50, 30:50] = 0.6, 1
    seen = confidence > 0
    made = inpaint(template, texture, confidence, model, steps=2)
    assert torch.equal(made[seen], texture[seen])
    assert torch.equal(made, inpaint(template, texture * seen[..., None], confidence, model, steps=2))
    for other in (
        inpaint(template, texture / 4, confidence, model, steps=2),
        inpaint(template, texture, confidence, model, steps=2, seed=1),
        inpaint(template, texture, confidence, model, steps=1),
    ):
        assert (other - made)[~seen].abs().mean() > 0.003


@pytest.mark.parametrize("steps", [1, 3, 20])
def test_sampling_undoes_the_noise_that_training_adds(steps):
    model, signal = tiny_inpainter(), noise_schedule().alphas_cumprod
    truth = model.noise(1, seed=1)

    def perfect(noisy, timesteps, condition):
        kept, lost = signal[timesteps].sqrt(), (1 - signal[timesteps]).sqrt()
        return noise_schedule().get_velocity(truth, (noisy - kept * truth) / lost, timesteps)

    model.forward = perfect
    assert signal[-1] == 0
    assert torch.allclose(model.denoise(model.noise(1, seed=2), None, steps), truth, atol=1e-4)


def test_an_inpainters_file_describes_itself(tmp_path):
    model, path = tiny_inpainter(layout="mine"), tmp_path / "inpainter.safetensors"
    save_inpainter(model, path)
    loaded, inputs = load_inpainter(path), (model.noise(1, 0), noise(1, 5, 8, 8), 2)
    assert (loaded.layout, loaded.size) == ("mine", 64)
    assert torch.allclose(
        loaded.decode(loaded.denoise(*inputs)), model.decode(model.denoise(*inputs)), atol=1e-4
    )
    for load in (load_stylegan, load_vgg, load_vae):
        with pytest.raises(AvatarTexError, match=r"inpainter\.safetensors"):
            load(path)


def test_a_vae_with_stabilitys_old_names_loads(tmp_path):
    vae, old = tiny_vae(), {"to_q": "query", "to_k": "key", "to_v": "value", "to_out.0": "proj_attn"}
    tensors = vae.state_dict()
    for new_name, old_name in old.items():
        tensors = {name.replace(new_name, old_name): tensor for name, tensor in tensors.items()}
    save_file(tensors, tmp_path / "vae.safetensors")
    loaded = load_vae(tmp_path / "vae.safetensors").state_dict()
    assert all(torch.equal(loaded[name], tensor) for name, tensor in vae.state_dict().items())


def test_refining_at_a_smaller_size_keeps_fine_detail_unless_it_paints_anew():
    texture = noise(128, 128, 3) / 2
    assert torch.allclose(
        refine(texture, None, 64, 0.3, lambda image, _: image + 0.25), texture + 0.25, atol=0.01
    )
    anew = refine(texture, None, 64, 1, lambda image, _: torch.full_like(image, 0.7))
    assert torch.allclose(anew, torch.tensor(0.7), atol=1e-5)


def test_the_guide_outlines_the_features_in_any_layout():
    template = builtin_template()
    lines, layout = draw_guide(template, 256)[..., 0], atlas(template, 256)
    lips, face = (layout.bake(template.regions[name][:, None])[..., 0] > 0.5 for name in ("lips", "face"))
    assert set(lines.unique().tolist()) == {0, 1}
    assert (dilate(face.float(), 5) >= lines).all()
    rim = dilate(lips.float(), 1) - lips.float()
    assert (dilate(lines, 3) * rim).sum() > 0.9 * rim.sum()
    turned = draw_guide(replace(template, uvs=template.uvs.flip(-1)), 256)[..., 0]
    assert (dilate(turned.T, 1) >= lines).all()
