"""The neural networks, in plain torch or on diffusers."""
