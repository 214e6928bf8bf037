"""Run by Blender: imports a head, writes what it finds as JSON, and renders some expressions.

blender --background --factory-startup --python blender_import.py -- HEAD_FILE OUT_FOLDER SIZE
"""

import json
import math
import sys
from pathlib import Path

import bpy
import numpy as np

POSES = {
    "rest": (),
    "blink": ("eyeBlinkLeft", "eyeBlinkRight"),
    "smile": ("mouthSmileLeft", "mouthSmileRight", "mouthUpperUpLeft", "mouthUpperUpRight"),
    "jaw": ("jawOpen",),
}

path, out, size = Path(sys.argv[-3]), Path(sys.argv[-2]), int(sys.argv[-1])
np.bool = bool  # the glTF importer of Blender 3.4 uses this name, which Debian's NumPy has dropped
bpy.ops.wm.read_factory_settings(use_empty=True)
if path.suffix == ".glb":
    bpy.ops.import_scene.gltf(filepath=str(path))
else:
    bpy.ops.wm.obj_import(filepath=str(path))
scene = bpy.context.scene
(head,) = (thing for thing in scene.objects if thing.type == "MESH" and thing.data.materials)
keys = {key.name: key for key in head.data.shape_keys.key_blocks[1:]} if head.data.shape_keys else {}
points = np.array([head.matrix_world @ vertex.co for vertex in head.data.vertices])
found = {
    "low": points.min(0).tolist(),
    "high": points.max(0).tolist(),
    "keys": {name: key.value for name, key in keys.items()},
    "bones": [bone.name for armature in bpy.data.armatures for bone in armature.bones],
    "images": {Path(image.name).stem: image.size[0] for image in bpy.data.images},
    "corners": sorted({len(polygon.vertices) for polygon in head.data.polygons}),
}
(out / "found.json").write_text(json.dumps(found))

middle = (points.min(0) + points.max(0)) / 2
turn = math.radians(15)
bpy.ops.object.camera_add(
    location=middle + np.array([math.sin(turn), -math.cos(turn), 0.01]), rotation=(math.pi / 2, 0, turn)
)
scene.camera = bpy.context.object
scene.camera.data.lens = 125
bpy.ops.object.light_add(type="SUN", rotation=(math.radians(65), 0, math.radians(-20)))
bpy.context.object.data.energy, bpy.context.object.data.angle = 1.8, 0.2
scene.world = bpy.data.worlds.new("even")
scene.world.color = (0.55, 0.55, 0.55)
scene.view_settings.view_transform = "Standard"
scene.render.engine, scene.cycles.samples, scene.cycles.use_denoising = "CYCLES", 12, False
scene.render.resolution_x = scene.render.resolution_y = size
for pose, names in POSES.items() if keys else [("rest", ())]:
    for name, key in keys.items():
        key.value = float(name in names)
    scene.render.filepath = str(out / f"{pose}.png")
    bpy.ops.render.render(write_still=True)
