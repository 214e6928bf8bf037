"""Unique3D's published folders, with small random networks in them."""

import torch
from diffusers import AutoencoderKL, UNet2DConditionModel
from transformers import CLIPVisionConfig, CLIPVisionModelWithProjection

from avatartex.core.networks.unique3d.denoisers import NormalDenoiser, ViewDenoiser

UNET = {
    "block_out_channels": [4, 4, 8],
    "down_block_types": ["DownBlock2D", "DownBlock2D", "CrossAttnDownBlock2D"],
    "up_block_types": ["CrossAttnUpBlock2D", "UpBlock2D", "UpBlock2D"],
    "layers_per_block": 1,
    "attention_head_dim": 1,
    "norm_num_groups": 2,
    "cross_attention_dim": 8,
}


def write_tiny_unique3d(folder):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        for name, kind in (("image2mvimage", ViewDenoiser), ("image2normal", NormalDenoiser)):
            UNet2DConditionModel(**UNET).save_config(folder / name / "unet")
            torch.save(kind(UNET).unet.state_dict(), folder / name / "unet_state_dict.pth")
            vae = AutoencoderKL(
                down_block_types=["DownEncoderBlock2D"] * 4,
                up_block_types=["UpDecoderBlock2D"] * 4,
                block_out_channels=[2] * 4,
                norm_num_groups=1,
                mid_block_add_attention=False,
            )
            vae.decoder.conv_out.weight.data *= 4  # so that the normal maps are not all background
            vae.save_pretrained(folder / name / "vae")
            sizes = {"hidden_size": 8, "intermediate_size": 8, "projection_dim": 8, "patch_size": 56}
            config = CLIPVisionConfig(num_hidden_layers=1, num_attention_heads=1, **sizes)
            CLIPVisionModelWithProjection(config).save_pretrained(folder / name / "image_encoder")
    return folder
