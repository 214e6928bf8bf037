"""A FLUX, ControlNet, LoRA and VAE with random weights, small enough to sample on a CPU.

They are ComfyUI's own classes and load through its stock loaders.
"""

from copy import deepcopy
from pathlib import Path

import torch
from safetensors.torch import save_file

# The file that `write_tiny_flux` puts in each of ComfyUI's model folders.
NAMES = {
    "diffusion_models": "tiny_flux.safetensors",
    "controlnet": "tiny_canny.safetensors",
    "loras": "tiny_lora.safetensors",
    "vae": "tiny_vae.safetensors",
}
CONTEXT, POOLED = 32, 16  # widths of the text conditioning

_SHAPE = {
    "in_channels": 16,
    "out_channels": 16,
    "vec_in_dim": POOLED,
    "context_in_dim": CONTEXT,
    "hidden_size": 128,
    "mlp_ratio": 4.0,
    "num_heads": 1,
    "depth": 1,
    "depth_single_blocks": 1,
    "axes_dim": [16, 56, 56],
    "theta": 10000,
    "patch_size": 2,
    "qkv_bias": True,
    "guidance_embed": True,
    "txt_ids_dims": [],
}


_FILE_INPUTS = {
    "UNETLoader": ("unet_name", "diffusion_models"),
    "ControlNetLoader": ("control_net_name", "controlnet"),
    "LoraLoaderModelOnly": ("lora_name", "loras"),
    "VAELoader": ("vae_name", "vae"),
}


def with_tiny_flux(workflow: dict) -> dict:
    """A copy of an API workflow that loads these models, and encodes its prompts with `TinyText`."""
    workflow = {
        key: node for key, node in deepcopy(workflow).items() if node["class_type"] != "DualCLIPLoader"
    }
    for node in workflow.values():
        if node["class_type"] in _FILE_INPUTS:
            name, folder = _FILE_INPUTS[node["class_type"]]
            node["inputs"][name] = NAMES[folder]
        elif node["class_type"] == "CLIPTextEncode":
            inputs = {"text": node["inputs"]["text"], "context": CONTEXT, "pooled": POOLED}
            node.update(class_type="TinyText", inputs=inputs)
    return workflow


def write_tiny_flux(models: Path) -> None:
    """Writes the four files of `NAMES` under a ComfyUI `models` folder. Needs `comfy_modules`."""
    import comfy.ops
    from comfy.ldm.flux.controlnet import ControlNetFlux
    from comfy.ldm.flux.model import Flux
    from comfy.taesd.taesd import TAESD

    random = torch.Generator().manual_seed(0)
    options = {"operations": comfy.ops.disable_weight_init, "dtype": torch.float32}
    layer = "diffusion_model.double_blocks.0.img_attn.proj"
    files = {
        "diffusion_models": _random_weights(Flux(**_SHAPE, **options), random),
        "controlnet": _random_weights(ControlNetFlux(**_SHAPE, **options), random, gain=1.5),
        "vae": _random_weights(TAESD(latent_channels=16), random, gain=0.9),
        "loras": {
            f"{layer}.lora_down.weight": torch.randn(4, 128, generator=random) * 0.3,
            f"{layer}.lora_up.weight": torch.randn(128, 4, generator=random) * 0.3,
        },
    }
    # ComfyUI knows an XLabs ControlNet by the published name of these weights.
    files["controlnet"] = {
        k.replace("_norm.weight", "_norm.scale"): v for k, v in files["controlnet"].items()
    }
    vae = files["vae"]
    vae["vae_shift"].zero_()
    last = [name for name in vae if name.startswith("taesd_decoder")][-2:]
    vae[last[0]] *= 0.2  # keeps the pictures off the clamp, where changes would not show
    vae[last[1]] += 0.5
    for folder, tensors in files.items():
        (models / folder).mkdir(parents=True, exist_ok=True)
        save_file(tensors, models / folder / NAMES[folder])


def _random_weights(module, random, gain=1.0):
    def weights(name, tensor):
        if tensor.ndim > 1:
            return torch.randn(tensor.shape, generator=random) * gain / tensor[0].numel() ** 0.5
        return torch.full(tensor.shape, 0.0 if name.endswith("bias") else 1.0)

    return {name: weights(name, tensor) for name, tensor in module.state_dict().items()}
