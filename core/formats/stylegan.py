"""StyleGAN generators on disk: NVlabs snapshots, and our own safetensors."""

from pathlib import Path

from ..errors import AvatarTexError
from ..limits import MAX_TEXTURE_SIZE
from ..networks.stylegan.generator import Generator
from ..networks.stylegan.layers import Mapping
from ..networks.stylegan.stylegan2 import Synthesis2
from ..networks.stylegan.stylegan3 import InputShape, LayerShape, Synthesis3
from .checkpoint import expecting, filled, numbered, read_checkpoint, save_checkpoint
from .snapshot import Network, read_snapshot

SNAPSHOT_LAYOUT = "hifi3d++"  # a snapshot names no layout; this is that of the authors' own
_WHAT = "a StyleGAN2 or StyleGAN3 generator"


def load_stylegan(path: Path, snapshot_layout: str = SNAPSHOT_LAYOUT) -> Generator:
    """The averaged generator in a snapshot, or the generator that `avatartex train stylegan` wrote."""
    if is_snapshot(path):
        network = read_snapshot(path)
        with expecting(path, _WHAT):
            return _generator(network, snapshot_layout)
    tensors, facts = read_checkpoint(path, "stylegan")
    with expecting(path, _WHAT):
        clamp = None if facts["clamp"] == "None" else float(facts["clamp"])
        return _generator(Network(tensors, {"synthesis.b4.conv1.conv_clamp": clamp}), facts["layout"])


def is_snapshot(path: Path) -> bool:
    return path.suffix.lower() != ".safetensors"


def save_stylegan(generator: Generator, path: Path) -> None:
    if not isinstance(generator.synthesis, Synthesis2):
        raise AvatarTexError("Only a StyleGAN2 can be saved. Keep a StyleGAN3 as its snapshot.")
    save_checkpoint(
        generator, path, "stylegan", layout=generator.layout, clamp=str(generator.synthesis.clamp)
    )


def _generator(network: Network, layout: str) -> Generator:
    if "mapping.embed.weight" in network.tensors:
        raise AvatarTexError("it needs class labels. Choose a generator that was trained without them.")
    dense = numbered(network.tensors, "mapping.fc{}.weight")
    widths = [network.tensors["mapping.fc0.weight"].shape[1], *map(len, dense)]
    synthesis = _stylegan3 if "synthesis.input.freqs" in network.tensors else _stylegan2
    # StyleGAN2's filter is the same in every network, and is part of our code.
    tensors = {name: tensor for name, tensor in network.tensors.items() if "resample_filter" not in name}
    generator = filled(lambda: Generator(Mapping(widths), synthesis(network, widths[-1]), layout), tensors)
    # Only drawing shows whether the file's filters, paddings and gains belong together.
    average = generator.average_texture
    if average.shape != (generator.size, generator.size, 3) or not average.isfinite().all():
        raise ValueError("it draws no picture")
    return generator


def _stylegan2(network: Network, w_dim: int) -> Synthesis2:
    widths = [len(network.tensors["synthesis.b4.const"])]
    while (name := f"synthesis.b{4 << len(widths)}.conv1.bias") in network.tensors:
        widths.append(len(network.tensors[name]))
    return Synthesis2(w_dim, widths, _clamp(network, "synthesis.b4.conv1"))


def _stylegan3(network: Network, w_dim: int) -> Synthesis3:
    facts = network.attributes
    start = InputShape(
        len(network.tensors["synthesis.input.freqs"]),
        int(facts["synthesis.input.size"][0]),
        float(facts["synthesis.input.sampling_rate"]),
        float(facts["synthesis.input.bandwidth"]),
    )
    layers = {name: _layer(network, f"synthesis.{name}") for name in facts["synthesis.layer_names"]}
    size, channels = start.size, start.channels
    for name, layer in layers.items():
        sizes = [size, *layer.sizes(size)]
        if min(sizes) < 1 or max(sizes) > MAX_TEXTURE_SIZE or layer.weight[1] != channels:
            raise ValueError(f"layer {name} does not fit the one before it")
        size, channels = sizes[-1], layer.weight[0]
    return Synthesis3(w_dim, start, layers, float(facts["synthesis.output_scale"]))


def _layer(network: Network, name: str) -> LayerShape:
    up, down = (network.tensors.get(f"{name}.{which}_filter") for which in ("up", "down"))
    before, after = network.attributes[f"{name}.padding"][:2]
    return LayerShape(
        weight=tuple(network.tensors[f"{name}.weight"].shape),
        up=int(network.attributes[f"{name}.up_factor"]),
        down=int(network.attributes[f"{name}.down_factor"]),
        up_filter=None if up is None else tuple(up.shape),
        down_filter=None if down is None else tuple(down.shape),
        padding=(int(before), int(after)),
        clamp=_clamp(network, name),
    )


def _clamp(network: Network, layer: str) -> float | None:
    clamp = network.attributes[f"{layer}.conv_clamp"]
    return None if clamp is None else float(clamp)
