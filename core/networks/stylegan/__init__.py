"""StyleGAN2 and StyleGAN3, with the parameter names of NVlabs snapshots. Images are [B,3,H,W] in -1..1."""
