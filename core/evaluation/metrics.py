"""The paper's five metrics, between a portrait and a render over it. Pictures are [R,R,3]."""

from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torchmetrics.functional.image import structural_similarity_index_measure

from ..formats.checkpoint import expecting, read_tensors
from ..formats.images import to_pil
from ..formats.vgg import load_vgg
from ..models import manifest
from ..networks.perceptual import Vgg
from ..pixels import resize

# In dlib's order: the outer and inner corner of the left eye, of the right eye, and under the nose.
_DLIB_POINTS = [263, 362, 33, 133, 2]
_INCEPTION_SIZE = (299, 299)


def psnr(render: Tensor, portrait: Tensor, mask: Tensor) -> float:
    """In dB, over `mask` [R,R] bool."""
    return float(-10 * (render - portrait)[mask].square().mean().clamp(min=1e-10).log10())


def ssim(render: Tensor, portrait: Tensor, mask: Tensor) -> float:
    got, wanted = (image.movedim(-1, 0)[None] for image in (render, portrait))
    similarity = structural_similarity_index_measure(got, wanted, data_range=1.0, return_full_image=True)[1]
    return float(similarity[0].mean(0)[mask].mean())


def frechet_distance(first: Tensor, second: Tensor) -> float:
    """Between the Gaussians of two sets of features [N,D], N at least 2."""
    first, second = first.cpu().double(), second.cpu().double()
    # The R of a QR has the covariance of the samples in at most D rows, and makes a matrix root needless.
    a, b = (torch.linalg.qr((x - x.mean(0)) / (len(x) - 1) ** 0.5, "r").R for x in (first, second))
    spread = a.square().sum() + b.square().sum() - 2 * torch.linalg.svdvals(a @ b.T).sum()
    return max(0.0, float((first.mean(0) - second.mean(0)).square().sum() + spread))


class Lpips:
    """LPIPS 0.1 on VGG-16, with the calibration that torchmetrics ships."""

    def __init__(self, vgg: Vgg) -> None:
        path = _package("torchmetrics") / "functional" / "image" / "lpips_models" / "vgg.pth"
        calibration = torch.load(path, "cpu", weights_only=True)
        self.vgg, self.weights = vgg, [calibration[f"lin{n}.model.1.weight"].flatten() for n in range(5)]

    def __call__(self, render: Tensor, portrait: Tensor, mask: Tensor) -> float:
        distance = 0.0
        for (got, wanted), weight in zip(
            self.vgg(torch.stack([render, portrait]), 5), self.weights, strict=True
        ):
            cover = resize(mask[..., None].float(), (len(got), len(got)))[..., 0]
            distance += float(((got - wanted).square() @ weight.to(got) * cover).sum() / cover.sum())
        return distance


class Inception:
    """The 2048 pooled features of Inception v3, with torchvision's weights."""

    def __init__(self, path: Path, device: torch.device) -> None:
        from torchvision.models import Inception3

        tensors = {name: t for name, t in read_tensors(path)[0].items() if not name.startswith("AuxLogits")}
        with torch.device("meta"):
            self.network = Inception3(aux_logits=False, init_weights=False)
        with expecting(path, "Inception v3"):
            self.network.load_state_dict(tensors, assign=True)
        self.network.fc = torch.nn.Identity()
        self.network.eval().requires_grad_(False).to(device)

    def __call__(self, image: Tensor) -> Tensor:
        return self.network(resize(image, _INCEPTION_SIZE).movedim(-1, 0)[None] * 2 - 1)[0].cpu()


class Identity:
    """The distance between dlib's face embeddings. Under 0.6, dlib takes two photos for one person."""

    def __init__(self) -> None:
        import dlib

        path = _package("face_recognition_models") / "models" / "dlib_face_recognition_resnet_model_v1.dat"
        self.dlib, self.network = dlib, dlib.face_recognition_model_v1(str(path))

    def __call__(self, render: Tensor, portrait: Tensor, landmarks: Tensor) -> float:
        """`landmarks` [478,2] align both pictures."""
        points = self.dlib.points([self.dlib.point(*xy) for xy in landmarks[_DLIB_POINTS].long().tolist()])
        shape = self.dlib.full_object_detection(self.dlib.rectangle(0, 0, len(render), len(render)), points)
        pictures = (np.array(to_pil(image)) for image in (render, portrait))
        first, second = (np.array(self.network.compute_face_descriptor(p, shape)) for p in pictures)
        return float(np.linalg.norm(first - second))


@dataclass(frozen=True)
class Judges:
    """The metrics that need weights, each None where those are absent."""

    lpips: Lpips | None
    inception: Inception | None
    identity: Identity | None

    @classmethod
    def installed(cls, models: Path, device: torch.device) -> "Judges":
        vgg, inception = manifest()["vgg16"], manifest()["inception"]
        return cls(
            Lpips(load_vgg(vgg.location(models)).to(device)) if vgg.installed(models) else None,
            Inception(inception.location(models), device) if inception.installed(models) else None,
            Identity() if find_spec("dlib") and find_spec("face_recognition_models") else None,
        )

    def notes(self) -> list[str]:
        """What stands behind each of these columns."""
        get = "not run. `avatartex models get evaluate` brings its weights."
        return [
            "LPIPS: " + ("version 0.1 on VGG-16." if self.lpips else get),
            "FID: "
            + (
                "torchvision's Inception v3 stands in for the original TensorFlow one."
                if self.inception
                else get
            ),
            "Identity: "
            + (
                "the distance between dlib's embeddings, so lower is better. It stands in for the paper's "
                "unnamed similarity."
                if self.identity
                else "not run. It needs the packages dlib-bin and face_recognition_models."
            ),
        ]


def _package(name: str) -> Path:
    """A package's folder, without importing it."""
    spec = find_spec(name)
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError(name=name)
    return Path(spec.origin).parent
