"""One conformance test for every rasteriser, and the gradients that are built on them."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import trimesh

from avatartex.core.pixels import pixel_centres
from avatartex.core.render import nvidia
from avatartex.core.render.camera import Camera
from avatartex.core.render.differentiable import render
from avatartex.core.render.raster import rasterize


def documented_rasterize(context, pos, tri, resolution):
    """What nvdiffrast's manual says its `rasterize` does, by brute force."""
    assert pos.ndim == 3 and pos.dtype == torch.float32 and pos.is_contiguous()
    assert len(tri) and tri.dtype == torch.int32 and tri.is_contiguous()
    clip = pos[0][tri.long()].double()
    ndc = pixel_centres(resolution) / torch.tensor(resolution[::-1]) * 2 - 1  # row 0 is y = -1
    rays = torch.nn.functional.pad(ndc.double(), (0, 1), value=1)
    weights = torch.einsum("hwc,fck->hwfk", rays, torch.linalg.inv_ex(clip[..., [0, 1, 3]])[0])
    z = (weights * clip[..., 2]).sum(-1)
    z, face = z.where((weights >= 0).all(-1) & (z.abs() <= 1), torch.inf).min(-1)
    weights = weights.gather(2, face[..., None, None].expand(-1, -1, 1, 3))[:, :, 0]
    drawn = torch.cat(
        [weights[..., :2] / weights.sum(-1, keepdim=True), z[..., None], face[..., None] + 1], -1
    )
    return drawn.where(z.isfinite()[..., None], 0).float()[None], None


@pytest.fixture(
    params=[
        "torch",
        "nvdiffrast's manual",
        pytest.param("torch on CUDA", marks=pytest.mark.gpu),
        pytest.param("nvdiffrast", marks=pytest.mark.gpu),
    ]
)
def device(request, monkeypatch):
    on_gpu = request.param in ("torch on CUDA", "nvdiffrast")
    if on_gpu and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
    if request.param == "nvdiffrast":
        pytest.importorskip("nvdiffrast.torch")
    if request.param == "nvdiffrast's manual":
        module = SimpleNamespace(rasterize=documented_rasterize, RasterizeCudaContext=lambda device: None)
        monkeypatch.setitem(sys.modules, "nvdiffrast.torch", module)
    monkeypatch.setattr(nvidia, "serves", lambda device: request.param.startswith("nvdiffrast"))
    return torch.device("cuda" if on_gpu else "cpu")


def ball(device):
    mesh = trimesh.creation.icosphere(2)
    return torch.tensor(mesh.vertices).float().to(device), torch.tensor(mesh.faces).to(device)


def camera(device, perspective=False, size=(44, 60)):
    return Camera.orbit(torch.tensor([0.03, 0.02, 0], device=device), 1.6, size, 25, 10, 4, perspective)


@pytest.mark.parametrize("perspective", [False, True])
def test_it_draws_what_a_ray_tracer_sees(device, perspective):
    corners = torch.randn(25, 3, 3, generator=torch.Generator().manual_seed(1)) * 0.7
    eye = camera("cpu", perspective)
    drawn = rasterize(eye.project(corners).to(device), eye.size, perspective)

    across = (
        (pixel_centres(eye.size) - torch.tensor([30, 22]))
        * torch.tensor([1, -1])
        / eye.focal
        @ eye.rotation[:2]
    )
    origins, directions = torch.broadcast_tensors(
        eye.position + across * (not perspective), across * perspective - eye.rotation[2]
    )
    mesh = trimesh.Trimesh(corners.view(-1, 3), np.arange(75).reshape(-1, 3), process=False)
    face, ray, point = mesh.ray.intersects_id(
        origins.reshape(-1, 3).numpy(),
        directions.reshape(-1, 3).numpy(),
        multiple_hits=False,
        return_locations=True,
    )
    expected = torch.full((44 * 60,), -1).index_put((torch.tensor(ray),), torch.tensor(face).long())
    same = drawn.face.flatten().cpu() == expected
    assert same.float().mean() > 0.985  # a GPU snaps corners to a sixteenth of a pixel
    point, ray = torch.tensor(point).float()[same[ray]], torch.tensor(ray)[same[ray]]
    assert (drawn.interpolate(corners.to(device)).cpu().view(-1, 3)[ray] - point).norm(dim=1).quantile(
        0.98
    ) < 1e-3
    assert (drawn.depth.flatten().cpu()[ray] - eye.project(point)[:, 2]).abs().quantile(0.98) < 1e-3
    assert drawn.depth[~drawn.covered].isinf().all() and not drawn.weights[~drawn.covered].any()


def test_what_cannot_be_drawn_is_left_out(device):
    good = [[0, 0, 1], [8, 0, 1], [0, 8, 1]]
    behind, broken = [[0, 0, -1], [8, 0, 1], [0, 8, 1]], [[torch.nan, 0, 1], [8, 0, 1], [0, 8, 1]]
    corners = torch.tensor([behind, broken, good], device=device)
    assert rasterize(corners, (8, 8), True).face.unique().tolist() == [-1, 2]
    assert not rasterize(corners[:2], (8, 8), True).covered.any()


def test_colour_gradients_are_the_pixels_shares(device):
    vertices, triangles = ball(device)
    colours = torch.zeros_like(vertices).requires_grad_()
    render(vertices, triangles, colours, camera(device))[..., 0].sum().backward()
    probe = torch.linspace(0, 1, len(vertices), device=device)
    drawn = render(vertices, triangles, probe[:, None], camera(device))[..., 0].sum()
    assert float(colours.grad[:, 0] @ probe) == pytest.approx(float(drawn), rel=1e-4)
    assert not colours.grad[:, 1:].any()


@pytest.mark.parametrize("perspective", [False, True])
def test_position_gradients_match_finite_differences(device, perspective):
    vertices, triangles = ball(device)
    eye = camera(device, perspective)

    def middle(shift):
        return render(vertices + shift, triangles, vertices, eye)[16:28, 24:36, :3].sum((0, 1))

    jacobian = torch.autograd.functional.jacobian(middle, torch.zeros(3, device=device))
    steps = torch.eye(3, device=device) * 0.005
    differences = torch.stack([(middle(step) - middle(-step)) / 0.01 for step in steps], 1)
    assert (jacobian - differences).abs().max() < 0.02 * differences.abs().max()


def test_the_silhouettes_gradient_is_that_of_its_area(device):
    vertices, triangles = ball(device)
    scale = torch.ones((), device=device, requires_grad=True)
    area = render(vertices * scale, triangles, vertices, camera(device))[..., 3].sum()
    area.backward()
    assert area.item() == pytest.approx(np.pi * camera(device).focal ** 2, rel=0.03)
    assert scale.grad.item() == pytest.approx(2 * area.item(), rel=0.04)


def test_an_edge_in_front_of_other_surface_has_a_gradient_and_a_hidden_one_has_none(device):
    vertices, triangles = ball(device)
    eye, gradients = camera(device), []
    for distance in (1.6, -1.6):
        scale = torch.tensor(0.5, device=device, requires_grad=True)
        both = torch.cat([vertices, vertices * scale + eye.rotation[2] * distance])
        colours = (torch.arange(len(both), device=device) >= len(vertices)).float()[:, None]
        render(both, torch.cat([triangles, triangles + len(vertices)]), colours, eye)[..., 0].sum().backward()
        gradients.append(scale.grad.item())
    assert gradients[0] == pytest.approx(np.pi * eye.focal**2, rel=0.1) and gradients[1] == 0


def test_a_broken_nvdiffrast_is_passed_over_with_a_warning(monkeypatch, caplog):
    def broken(*_):
        raise ImportError("undefined symbol")

    monkeypatch.setattr(nvidia, "find_spec", lambda name: True)
    monkeypatch.setattr(nvidia, "rasterize", broken)
    monkeypatch.setattr(torch, "eye", lambda size, device: torch.zeros(size, size))
    assert not nvidia.serves.__wrapped__(torch.device("cuda")) and "undefined symbol" in caplog.text
    monkeypatch.setattr(nvidia, "rasterize", lambda *_: None)
    assert nvidia.serves.__wrapped__(torch.device("cuda"))
