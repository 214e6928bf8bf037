"""The two nodes that let ComfyUI's Train LoRA run in chunks."""

from pathlib import Path
from typing import Any

import comfy.sd
import folder_paths
from comfy_api.latest import io
from comfy_execution.graph_utils import ExecutionBlocker
from torch import Tensor

from ..core.texhub.lora import CHUNK_STEPS, TOTAL_STEPS, LoraRun
from .sockets import schema, seed_input

ChunkType = io.Custom("AVATARTEX_LORA_CHUNK")  # the run, its first step, its last, and the total


def _run(name: str) -> LoraRun:
    return LoraRun(Path(folder_paths.get_output_directory(), "loras"), name)


def _shown(done: int, total: int, note: str) -> dict[str, Any]:
    return {"text": [f"{done} of {total} steps. {note}"], "avatartex_steps": [done, total]}


class LoraChunk(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "TexHub LoRA Chunk",
            "Sets up Train LoRA for the next chunk of a long run, so that a crash loses only one chunk.",
            inputs=[
                io.Model.Input("model", tooltip="FLUX, with no LoRA."),
                io.String.Input(
                    "name",
                    default="texhub_lora",
                    tooltip="The run carries on from its checkpoints in output/loras/NAME. "
                    "A new name starts afresh.",
                ),
                io.Int.Input(
                    "total_steps", default=TOTAL_STEPS, min=1, max=10**6, tooltip="The paper trains 5,280."
                ),
                io.Int.Input(
                    "chunk_steps", default=CHUNK_STEPS, min=1, max=10**5, tooltip="Steps for each queueing."
                ),
                seed_input("Each chunk draws other pictures and noise from it."),
            ],
            outputs=[
                io.Model.Output("model", tooltip="For Train LoRA, as are the next three."),
                io.Int.Output("steps"),
                io.Int.Output("seed"),
                io.Combo.Output("existing_lora"),
                ChunkType.Output("chunk", tooltip="For TexHub LoRA Save."),
            ],
            is_output_node=True,
        )

    @classmethod
    def fingerprint_inputs(cls, name: str, **inputs: Any) -> int:
        return _run(name).steps_done()

    @classmethod
    def execute(cls, model: Any, name: str, total_steps: int, chunk_steps: int, seed: int) -> io.NodeOutput:
        run = _run(name)
        done = run.steps_done()
        if done >= total_steps:
            return io.NodeOutput(*[ExecutionBlocker(None)] * 5, ui=_shown(done, total_steps, "Finished."))
        steps = min(chunk_steps, total_steps - done)
        if offsets := run.offsets(done):
            model = comfy.sd.load_lora_for_models(model, None, offsets, 1.0, 0.0)[0]
        existing = run.checkpoint(done) if done else "[None]"
        chunk = (run, done, done + steps, total_steps)
        # Train LoRA adds 1,000 to its seed at each step.
        return io.NodeOutput(
            model, steps, seed + 1000 * done, existing, chunk, ui=_shown(done, total_steps, "")
        )


class LoraSave(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "TexHub LoRA Save",
            "Saves a chunk's checkpoint, and after the last chunk the finished LoRA.",
            inputs=[
                io.Custom("LORA_MODEL").Input("lora", tooltip="From Train LoRA."),
                ChunkType.Input("chunk", tooltip="From TexHub LoRA Chunk."),
            ],
            is_output_node=True,
        )

    @classmethod
    def execute(cls, lora: dict[str, Tensor], chunk: tuple[LoraRun, int, int, int]) -> io.NodeOutput:
        run, start, done, total = chunk
        path = run.save(lora, start, done, final=done >= total)
        note = f"Saved output/loras/{path.name}." if done >= total else "Queue again to carry on."
        return io.NodeOutput(ui=_shown(done, total, note))


NODES = [LoraChunk, LoraSave]
