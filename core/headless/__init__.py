"""Running many jobs unattended: on ComfyUI servers, on Ray, and again after a crash."""
