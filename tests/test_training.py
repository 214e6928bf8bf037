"""The trainers: they learn, and neither processes nor restarts change what they learn."""

import json
import os
import shutil
import socket
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from avatartex.core.errors import AvatarTexError
from avatartex.core.formats.images import load_image, save_image
from avatartex.core.formats.inpainter import load_inpainter
from avatartex.core.formats.stylegan import load_stylegan
from avatartex.core.networks.inpainter import UnetShape
from avatartex.core.networks.stylegan.stylegan2 import Synthesis2
from avatartex.core.texhub.training.augment import augment
from avatartex.core.texhub.training.run import Run
from avatartex.core.texhub.training.settings import InpainterSettings, StyleGanSettings
from avatartex.core.texhub.training.sources import GeneratorSamples, TextureFolder
from avatartex.tests.tiny_networks import LAYOUT, tiny_stylegan, write_tiny_vae
from avatartex.tests.tiny_training import train

KINDS = ("stylegan", "inpainter")
STEPS = 4
ORANGE = torch.tensor([0.9, 0.5, 0.1])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("training"), torch.Generator().manual_seed(0)
    for number in range(5):
        texture = ORANGE + torch.randn(64, 64, 3, generator=random) * 0.03
        save_image(texture, folder / "textures" / f"{number}.png")
    write_tiny_vae(folder / "vae.safetensors")
    return folder


@pytest.fixture(scope="module")
def unbroken(folder):
    """Both runs, in one process and without a stop."""
    for kind in KINDS:
        train(kind, folder, folder / "unbroken", STEPS)
    return folder / "unbroken"


def start(*arguments, **environment):
    command = [sys.executable, "-m", "avatartex.tests.tiny_training", *map(str, arguments)]
    threads = {"OMP_NUM_THREADS": str(torch.get_num_threads())}  # sums are ordered by thread
    return subprocess.Popen(command, env=os.environ | threads | environment)


def logged(run, name):
    files = sorted((run / "logs").iterdir(), key=lambda file: file.stat().st_mtime_ns)
    return {e.step: e.value for file in files for e in EventAccumulator(str(file)).Reload().Scalars(name)}


def test_two_processes_get_the_gradients_of_one(folder, unbroken, tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        group = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(probe.getsockname()[1]), "WORLD_SIZE": "2"}
    group["LOCAL_WORLD_SIZE"] = "2"
    workers = [start(",".join(KINDS), folder, tmp_path, STEPS, **group, RANK=n, LOCAL_RANK=n) for n in "01"]
    try:
        assert [worker.wait(600) for worker in workers] == [0, 0]
    finally:
        for worker in workers:
            worker.kill()
    for kind in KINDS:
        one, two = (torch.load(run / kind / "checkpoint.pt") for run in (unbroken, tmp_path))
        # Adam's first moment is the last gradient for the StyleGAN, and a sum of all four for the inpainter.
        for name in [name for name in one if name.endswith("optimizer")]:
            moments = [
                torch.cat([s["exp_avg"].flatten() for s in x[name]["state"].values()]) for x in (one, two)
            ]
            assert (moments[0] - moments[1]).norm() < 1e-5 * moments[0].norm()


@pytest.mark.parametrize("kind", KINDS)
def test_a_killed_run_resumes_to_the_same_weights(folder, unbroken, tmp_path, kind):
    assert start(kind, folder, tmp_path, STEPS, 3).wait(600) == 9
    assert torch.load(tmp_path / kind / "checkpoint.pt")["step"] == 2
    resumed = load_file(train(kind, folder, tmp_path, STEPS))
    expected = load_file(unbroken / kind / f"{kind}.safetensors")
    assert all(torch.equal(resumed[name], expected[name]) for name in expected)
    figure = {"stylegan": "loss/generator", "inpainter": "loss/velocity"}[kind]
    assert logged(tmp_path / kind, figure) == logged(unbroken / kind, figure)


def test_runs_leave_models_sheets_and_logs(unbroken):
    assert load_stylegan(unbroken / "stylegan" / "stylegan.safetensors").layout == LAYOUT
    assert load_inpainter(unbroken / "inpainter" / "inpainter.safetensors").size == 64
    assert load_image(unbroken / "stylegan" / "samples" / "0000004.png").shape == (256, 256, 3)
    assert load_image(unbroken / "inpainter" / "samples" / "0000002.png").shape == (192, 192, 3)
    for penalty in ("loss/r1", "loss/path"):
        values = logged(unbroken / "stylegan", penalty)
        assert list(values) == [1, 3] and min(values.values()) > 0


def test_the_stylegan_learns_a_colour_in_half_precision(folder, unbroken, tmp_path):
    def error(model):
        return (load_stylegan(model).sample(0).mean((0, 1)) - ORANGE).abs().mean()

    trained = train(
        "stylegan", folder, tmp_path, 40, precision="bf16", micro_batch=4, rate=0.01, save_every=99
    )
    assert error(trained) < 0.6 * error(unbroken / "stylegan" / "stylegan.safetensors")
    assert max(logged(tmp_path / "stylegan", "augment/chance").values()) > 0


def test_the_inpainter_learns_in_half_precision(folder, tmp_path):
    train("inpainter", folder, tmp_path, 30, precision="bf16", micro_batch=2, rate=0.003, save_every=99)
    losses = list(logged(tmp_path / "inpainter", "loss/velocity").values())
    assert sum(losses[-8:]) < 0.6 * sum(losses[:8])


def test_a_run_is_not_resumed_on_other_settings_or_textures(folder, unbroken, tmp_path):
    with pytest.raises(AvatarTexError, match="differs in rate"):
        train("stylegan", folder, unbroken, STEPS, rate=0.1)
    shutil.copytree(folder / "textures", tmp_path / "textures", ignore=shutil.ignore_patterns("0.png"))
    with pytest.raises(AvatarTexError, match="differs in textures"):
        train("stylegan", tmp_path, unbroken, STEPS)
    shutil.copytree(unbroken / "stylegan", tmp_path / "stylegan")
    (tmp_path / "stylegan" / "checkpoint.pt").write_bytes(b"PK")
    with pytest.raises(AvatarTexError, match="not a whole checkpoint"):
        train("stylegan", folder, tmp_path, STEPS)
    (tmp_path / "stylegan" / "run.json").unlink()
    with pytest.raises(AvatarTexError, match="would be replaced"):
        train("stylegan", folder, tmp_path, STEPS)


def test_each_texture_comes_once_an_epoch(tmp_path):
    run = Run(tmp_path, StyleGanSettings.preset("small", batch=4, micro_batch=2), {}, cpu=True)
    order = [index for step in range(7) for part in range(2) for index in run.indices(step, part, 14)]
    assert sorted(order[:14]) == sorted(order[14:]) == list(range(14)) and order[:14] != order[14:]


def test_the_defaults_are_the_papers():
    gan, inpainter = StyleGanSettings.preset(), InpainterSettings.preset()
    assert (gan.size, gan.batch, gan.rate, gan.thousand_images) == (1024, 32, 0.0025, 10_000)
    assert (inpainter.batch, inpainter.rate, inpainter.epochs) == (16, 5e-5, 90)
    with torch.device("meta"):
        unet = UnetShape(inpainter.widths, inpainter.attention, inpainter.layers, inpainter.context).build()
        synthesis = Synthesis2(gan.code_width, gan.widths)
    assert sum(p.numel() for p in unet.parameters()) == 865_925_124  # Stable Diffusion 2's inpainting UNet
    assert (synthesis.rows, gan.widths) == (18, [512] * 5 + [256, 128, 64, 32])


@pytest.mark.parametrize(
    "changes",
    [
        {"sise": 64},
        {"size": 96},
        {"batch": 7},
        {"rate": -1},
        {"rate": "fast"},
        {"batch": 0},
        {"precision": "fp8"},
    ],
)
def test_wrong_settings_are_named(changes):
    with pytest.raises(AvatarTexError, match=next(iter(changes))):
        StyleGanSettings.preset("small", **changes)


def test_augmentation_follows_its_chance_and_passes_gradients():
    random = torch.Generator().manual_seed(0)
    images = torch.rand(200, 3, 16, 16, generator=random).requires_grad_()

    def share_changed(chance):
        return (
            ((augment(images, torch.tensor(chance), random) - images).abs().amax((1, 2, 3)) > 1e-4)
            .float()
            .mean()
        )

    assert share_changed(0.0) == 0 and 0.2 < share_changed(0.05) < 0.6 and share_changed(0.8) == 1
    augment(images, torch.tensor(0.8), random).square().sum().backward()
    assert images.grad.abs().amax((1, 2, 3)).min() > 0


def test_a_table_chooses_the_textures_and_names_their_layout(folder, tmp_path):
    shutil.copytree(folder / "textures", tmp_path / "deep")
    table, rows = tmp_path / "metadata.jsonl", [{"file_name": "deep/3.png"}, {"file_name": "deep\\1.png"}]
    table.write_text("\r\n".join(map(json.dumps, rows)) + "\r\n\r\n", encoding="utf-8-sig")
    textures = TextureFolder(tmp_path, LAYOUT)
    assert len(textures) == 2
    assert torch.allclose(textures.read([1], 64)[0], load_image(tmp_path / "deep" / "3.png"))
    for line, reason in [
        ('{"file_name": "deep/1.png", "layout": "other"}', "layout other"),
        ('{"file_name": "gone.png"}', "missing"),
        ('{"file_na', "Line 1"),
        ("", "no pictures"),
    ]:
        table.write_text(line)
        with pytest.raises(AvatarTexError, match=reason):
            TextureFolder(tmp_path, LAYOUT)


def test_a_generator_is_a_source_too():
    samples = GeneratorSamples(tiny_stylegan(), 3)
    assert torch.equal(samples.read([2], 64)[0], tiny_stylegan().sample(2))
    assert samples.identity != GeneratorSamples(tiny_stylegan(seed=1), 3).identity
