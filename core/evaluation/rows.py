"""The rows of the ablation table. Needs no torch."""

ROWS = {
    "quick": "no trained model",
    "a": "StyleGAN, no T_init",
    "b": "StyleGAN from T_init",
    "c": "b + FLUX (the paper's method)",
    "d": "inpainter's noise, no T_init",
    "e": "inpainter's noise from T_init",
    "f": "e + FLUX",
}
# The options that each row cannot do without.
NEEDS = {
    "quick": (),
    "a": ("stylegan",),
    "b": ("stylegan", "inpainter"),
    "c": ("stylegan", "inpainter", "server"),
    "d": ("inpainter",),
    "e": ("inpainter",),
    "f": ("inpainter", "server"),
}
NOISE_STEPS = 100  # for each of inversion and correction, in rows d to f
