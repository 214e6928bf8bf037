"""The library: tensors in, tensors out. Nothing here imports ComfyUI."""
