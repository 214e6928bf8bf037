"""Stands in for ComfyUI's MediaPipe node, as if that had run on a copy of half the size."""


class HalfSizeLandmarks:
    RETURN_TYPES = ("FACE_LANDMARKS",)
    FUNCTION = "convert"

    @classmethod
    def INPUT_TYPES(cls):  # noqa: N802
        return {"required": {"face": ("AVATARTEX_FACES", {})}}

    def convert(self, face):
        frames = [[{"landmarks_xy": each.landmarks.numpy() / 2}] for each in face]
        return ({"frames": frames, "image_size": [side // 2 for side in face[0].image.shape[:2]]},)


NODE_CLASS_MAPPINGS = {"HalfSizeLandmarks": HalfSizeLandmarks}
