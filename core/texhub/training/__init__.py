"""Training the StyleGAN and the inpainter on a set of textures."""
