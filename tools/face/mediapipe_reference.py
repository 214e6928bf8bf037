"""Records what official MediaPipe finds in some pictures, for the tests to compare with.

It needs only `mediapipe==0.10.21` and Pillow, in an environment of their own:

    python tools/face/mediapipe_reference.py tests/data/mediapipe.npz samples/*.jpg
"""

import sys
from pathlib import Path

import numpy as np
from mediapipe.python.solutions import face_mesh, selfie_segmentation
from PIL import Image


def main() -> None:
    found = {}
    for path in map(Path, sys.argv[2:]):
        image = Image.open(path).convert("RGB")
        with face_mesh.FaceMesh(refine_landmarks=True) as mesh:
            # Fed as a video, it crops each frame round the last one's landmarks.
            faces = [mesh.process(np.asarray(image)).multi_face_landmarks for _ in range(4)][-1]
        if faces:
            points = np.array([(point.x, point.y, point.z) for point in faces[0].landmark])
            found[f"{path.stem}.points"] = (points * (*image.size, image.width)).astype(np.float32)
        with selfie_segmentation.SelfieSegmentation() as segmenter:
            small = np.asarray(image.resize((256, 256), Image.Resampling.BILINEAR))
            found[f"{path.stem}.person"] = segmenter.process(small).segmentation_mask > 0.5
    np.savez_compressed(sys.argv[1], **found)


if __name__ == "__main__":
    main()
