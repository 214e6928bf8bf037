"""The metrics against their peers, and `avatartex evaluate` and `train` from the command line."""

import json

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import save_file
from scipy import linalg
from torchmetrics.functional.image import peak_signal_noise_ratio
from torchmetrics.functional.image.lpips import _LPIPS
from torchvision.models import Inception3

from avatartex.cli.main import main
from avatartex.core.evaluation.evaluate import Evaluation
from avatartex.core.evaluation.metrics import Identity, Inception, Lpips, frechet_distance, psnr, ssim
from avatartex.core.face.find import find_landmarks
from avatartex.core.face.models import load_face_models
from avatartex.core.formats.checkpoint import filled
from avatartex.core.formats.images import load_image
from avatartex.core.formats.stylegan import save_stylegan
from avatartex.core.networks.perceptual import Vgg
from avatartex.core.pipeline.options import Options
from avatartex.core.pixels import blur
from avatartex.tests.stand_in_device import DEVICE, stand_in_device
from avatartex.tests.tiny_networks import (
    TINY_INPAINTER,
    seeded,
    tiny_stylegan,
    write_tiny_vae,
    write_tiny_vgg,
)

FIRST, SECOND = torch.rand(2, 48, 48, 3, generator=torch.Generator().manual_seed(0))
WHOLE = torch.ones(48, 48, dtype=torch.bool)


def test_psnr_and_ssim_read_only_the_mask():
    assert psnr(FIRST, SECOND, WHOLE) == pytest.approx(float(peak_signal_noise_ratio(FIRST, SECOND, 1.0)))
    half, left = torch.cat([FIRST[:, :24], SECOND[:, 24:]], 1), WHOLE & (torch.arange(48) < 18)
    assert psnr(half + 0.1, FIRST, left) == pytest.approx(20)
    assert ssim(half, FIRST, left) == pytest.approx(1, abs=1e-4) and ssim(half, FIRST, WHOLE) < 0.6


def test_lpips_agrees_with_torchmetrics():
    with seeded(0):
        peer = _LPIPS(net="vgg", pnet_rand=True)
    tensors = {"features." + name.split(".", 1)[1]: tensor for name, tensor in peer.net.state_dict().items()}
    shapes = {int(name.split(".")[1]): t.shape[:2] for name, t in tensors.items() if t.ndim == 4}
    expected = peer(FIRST.movedim(-1, 0)[None], SECOND.movedim(-1, 0)[None], normalize=True)
    assert Lpips(filled(lambda: Vgg(shapes), tensors))(FIRST, SECOND, WHOLE) == pytest.approx(
        float(expected), 1e-3
    )


@pytest.mark.parametrize("count", [5, 60])
def test_frechet_distance_agrees_with_the_textbook_formula(count):
    random = np.random.default_rng(0)
    first, second = random.normal(size=(count, 12)), random.normal(1, 2, size=(count + 3, 12))
    a, b = np.cov(first.T), np.cov(second.T)
    root = np.sqrt(linalg.eigvals(a @ b).real.clip(0)).sum()
    expected = np.square(first.mean(0) - second.mean(0)).sum() + np.trace(a + b) - 2 * root
    assert frechet_distance(torch.tensor(first), torch.tensor(second)) == pytest.approx(expected, 1e-5)


def test_inception_gives_its_pooled_features(tmp_path):
    with seeded(0):
        save_file(Inception3(init_weights=False).state_dict(), tmp_path / "inception.safetensors")
    network = Inception(tmp_path / "inception.safetensors", torch.device("cpu"))
    assert network(FIRST).shape == (2048,) and not torch.equal(network(FIRST), network(FIRST * 0))


def test_identity_survives_a_slight_blur_but_not_a_heavy_one(models, portrait):
    image, identity = load_image(portrait), Identity()
    landmarks = find_landmarks(image, load_face_models(models))[:, :2]
    assert (
        identity(blur(image, 0.7), image, landmarks) < 0.3 < 0.6 < identity(blur(image, 12), image, landmarks)
    )


def test_no_score_assumes_the_cpu(models, portrait, tmp_path):
    save_stylegan(tiny_stylegan(), tmp_path / "g.safetensors")
    networks = {"stylegan": tmp_path / "g.safetensors", "vgg": write_tiny_vgg(tmp_path / "v.safetensors")}
    with stand_in_device() as device:
        evaluation = Evaluation(Options.of(size=64, models=models, device=DEVICE, **networks), ["a"])
        evaluation.add(portrait)
    assert device.faults == set() and "which stands in for the paper's VGG-19" in evaluation.table()


def test_train_from_a_stylegan_then_evaluate(models, portrait, tmp_path, capsys):
    quick = tmp_path / "models"  # without the metrics' weights
    quick.mkdir()
    for file in [*models.glob("*.tflite"), *models.glob("dinov2*")]:
        (quick / file.name).symlink_to(file)
    save_stylegan(tiny_stylegan(), quick / "gan.safetensors")
    (tmp_path / "broken.png").write_bytes(b"\x89PNG")
    common = ["--models", quick, "--stylegan", "gan.safetensors"]

    settings = [f"{name}={json.dumps(value)}" for name, value in TINY_INPAINTER.items()]
    training = [
        "--samples",
        2,
        "--steps",
        2,
        "--portraits",
        portrait,
        "--cpu",
        "--preset",
        "small",
        "--set",
        *settings,
    ]
    vae = write_tiny_vae(tmp_path / "vae.safetensors")
    assert main(list(map(str, ["train", "inpainter", *common, "-o", tmp_path, "--vae", vae, *training]))) == 0

    networks = [
        "--inpainter",
        tmp_path / "inpainter.safetensors",
        "--vgg",
        write_tiny_vgg(quick / "v.safetensors"),
    ]
    small = ["--size", 64, "--schedule", "fast", "--noise-steps", 2, "--device", "cpu"]
    arguments = [
        "evaluate",
        portrait,
        tmp_path / "broken.png",
        "-o",
        tmp_path / "out",
        *common,
        *networks,
        *small,
    ]
    assert main(list(map(str, arguments))) == 1
    printed, table = capsys.readouterr(), (tmp_path / "out" / "table.md").read_text()
    assert "broken.png" in printed.err and table in printed.out
    cells = {line[2:].split(":")[0]: line.strip("| ").split(" | ")[1:] for line in table.splitlines()[2:9]}
    assert cells["c"] == cells["f"] == ["not run"] * 5 and "Row c was not run. It needs --server" in table
    assert all(cells[row][2:4] == ["not run"] * 2 for row in cells)
    means = json.loads((tmp_path / "out" / "scores.json").read_text())["means"]
    scores = [means[row]["PSNR"] for row in "abde"]
    assert len(set(scores)) == 4 and means["quick"]["PSNR"] > max(scores) + 2  # these networks are random
    assert Image.open(tmp_path / "out" / "sheet.png").width == 6 * 160


@pytest.mark.parametrize(
    ("arguments", "status", "reason"),
    [
        (["train", "stylegan", "{here}", "-o", "{here}/run"], 1, "holds no pictures"),
        (
            ["train", "stylegan", "{here}", "-o", "{here}/run", "--set", "batch=5"],
            2,
            "multiple of micro_batch",
        ),
        (["train", "inpainter", "{here}", "-o", "{here}/run"], 1, "models get sd_vae"),
    ],
)
def test_training_says_what_is_wrong_before_it_writes(tmp_path, capsys, arguments, status, reason):
    assert main([*(word.format(here=tmp_path) for word in arguments), "--models", str(tmp_path)]) == status
    assert reason in capsys.readouterr().err and not (tmp_path / "run").exists()
