"""Names for MediaPipe's 478 landmarks. Left and right are the subject's own."""

COUNT = 478
ON_SKIN = 468  # the rest are on the irises

# Lids run from the outer corner to the inner one, lips from the right corner to the left one.
UPPER_LID = {
    "right": [33, 246, 161, 160, 159, 158, 157, 173, 133],
    "left": [263, 466, 388, 387, 386, 385, 384, 398, 362],
}
LOWER_LID = {
    "right": [33, 7, 163, 144, 145, 153, 154, 155, 133],
    "left": [263, 249, 390, 373, 374, 380, 381, 382, 362],
}
BROW = {
    "right": [70, 63, 105, 66, 107, 55, 65, 52, 53, 46],
    "left": [300, 293, 334, 296, 336, 285, 295, 282, 283, 276],
}
IRIS = {"right": [468, 469, 470, 471, 472], "left": [473, 474, 475, 476, 477]}  # centre, then rim

UPPER_LIP_OUTER = [61, 185, 40, 39, 37, 0, 267, 269, 270, 409, 291]
LOWER_LIP_OUTER = [61, 146, 91, 181, 84, 17, 314, 405, 321, 375, 291]
UPPER_LIP_INNER = [78, 191, 80, 81, 82, 13, 312, 311, 310, 415, 308]
LOWER_LIP_INNER = [78, 95, 88, 178, 87, 14, 317, 402, 318, 324, 308]

NOSE_BRIDGE = [168, 6, 197, 195, 5, 4]
NOSE_BASE = [129, 98, 97, 2, 326, 327, 358]
NOSE_TIP, CHIN, FOREHEAD = 4, 152, 10
CHEEKS = (234, 454)  # right and left, before the ears

# From the top of the forehead, down the subject's left side and up the right.
OVAL = [
    10, 338, 297, 332, 284, 251, 389, 356, 454, 323, 361, 288, 397, 365, 379, 378, 400, 377,
    152, 148, 176, 149, 150, 136, 172, 58, 132, 93, 234, 127, 162, 21, 54, 103, 67, 109,
]  # fmt: skip


def ring(upper: list[int], lower: list[int]) -> list[int]:
    """The closed outline of two curves that share their ends."""
    return upper + lower[-2:0:-1]


EYE = {side: ring(UPPER_LID[side], LOWER_LID[side]) for side in UPPER_LID}
LIPS = ring(UPPER_LIP_OUTER, LOWER_LIP_OUTER)
MOUTH = ring(UPPER_LIP_INNER, LOWER_LIP_INNER)
