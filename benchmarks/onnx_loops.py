"""`python -m benchmarks.onnx_loops MODEL.onnx RUN INPUT OUTPUT`: the peer of `predict`.

A plain loop over a folder, with ONNX Runtime as it ships, that writes the files which `predict` writes by default.
It checks nothing, and imports no torch but for face3d.
"""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from PIL import Image

_POSES_AT_ONCE = 2048
_POSES_DRAWN = 8

Step = Callable[[Path, Path], None]
"""From an input to its results, whose names begin with the second path."""


def refinenet(session: Any, model: Any, run: Path) -> Step:
    palette = np.random.default_rng(0).integers(0, 256, 3 * len(model["classes"]), np.uint8).tobytes()
    mean, std = (np.array(model[name], np.float32) for name in ("mean", "std"))

    def step(path: Path, stem: Path) -> None:
        photo = Image.open(path).convert("RGB")
        scale = (model["shorter_side"] or min(photo.size)) / min(photo.size)
        seen = photo.resize((round(photo.width * scale), round(photo.height * scale)), Image.Resampling.BILINEAR)
        logits = _run(session, (np.asarray(seen, np.float32) / 255 - mean) / std)
        enlarged = [np.asarray(Image.fromarray(one).resize(photo.size, Image.Resampling.BILINEAR)) for one in logits]
        mask = Image.fromarray(np.argmax(enlarged, axis=0).astype(np.uint8))
        mask.putpalette(palette)
        mask.save(f"{stem}.png")
        Image.blend(photo, mask.convert("RGB"), 0.55).save(f"{stem}.overlay.jpg", quality=90)

    return step


def cyclegan(session: Any, model: Any, run: Path) -> Step:
    def step(path: Path, stem: Path) -> None:
        translated = _run(session, np.asarray(Image.open(path).convert("RGB"), np.float32) / 127.5 - 1)
        Image.fromarray(np.rint((translated.transpose(1, 2, 0) + 1) * 127.5).astype(np.uint8)).save(f"{stem}.png")

    return step


def east(session: Any, model: Any, run: Path) -> Step:
    """With our own decoder, which needs no torch, and without the levels that `predict` adds for unusual images."""
    from east.config import DecodeConfig
    from east.drawing import draw_outlines
    from east.kernels.decoding import KernelMaps
    from east.resize import PADDING, ResizeRule

    rule, decode = ResizeRule(**model["resize"]), DecodeConfig(**model["decode"])

    def level(photo: Image.Image, size: tuple[int, int], cells: tuple[int, int]) -> list[NDArray[np.float32]]:
        canvas = Image.new("RGB", (-(-size[0] // 32) * 32, -(-size[1] // 32) * 32), PADDING)
        canvas.paste(photo.resize(size, rule.filter))
        maps, box = _run(session, np.asarray(canvas, np.float32) / 255), (0, 0, size[0] / 2, size[1] / 2)
        return [np.asarray(Image.fromarray(maps[c]).resize(cells, Image.Resampling.BILINEAR, box)) for c in (0, 2)]

    def step(path: Path, stem: Path) -> None:
        photo = Image.open(path).convert("RGB")
        sizes = rule.levels(*photo.size)
        cells = -(-sizes[0][0] // 2), -(-sizes[0][1] // 2)
        logits, heights = np.swapaxes([level(photo, size, cells) for size in sizes], 0, 1)
        scores, height = _fused(1 / (1 + np.exp(-logits)), heights, rule.text_height)
        found = KernelMaps(scores, height, photo.size, sizes[0], model["shrink"]).detections(decode)
        columns = found.quads.round(2).tolist(), found.confidences.tolist(), found.lines.tolist(), found.order.tolist()
        rows = [
            {"quad": quad, "polygon": quad, "confidence": confidence, "line": line, "order": order}
            for quad, confidence, line, order in zip(*columns, strict=True)
        ]
        Path(f"{stem}.json").write_text(json.dumps({"detections": rows}))
        np.savetxt(stem.with_name(f"res_{stem.name}.txt"), np.rint(found.quads).reshape(-1, 8), "%d", ",")
        draw_outlines(photo, found.polygons).save(f"{stem}.overlay.jpg", quality=90, subsampling=0)

    return step


def _fused(scores: Any, heights: Any, text_height: float) -> tuple[Any, Any]:
    """As `east.kernels.pyramid.fuse`, from (levels, h, w)."""
    octaves = np.arange(len(scores), dtype=np.float32)[:, None, None]
    heights, favoured = heights + octaves, octaves + np.float32(np.log2(1.25 * text_height / 20))

    def trust(height: Any) -> Any:
        return np.exp(-0.5 * np.square((height.clip(favoured[0], favoured[-1]) - favoured) / 0.45))

    height = np.average(heights, axis=0, weights=scores * trust(heights) + 1e-9)
    return np.average(scores, axis=0, weights=trust(height)), 20 * np.exp2(height)


def c3dpo(session: Any, model: Any, run: Path) -> Step:
    """On .npz files whose `points` are NaN where hidden."""
    from c3dpo.drawing import draw_shapes

    def step(path: Path, stem: Path) -> None:
        points = np.load(path)["points"].astype(np.float32)
        visible, points = np.isfinite(points).all(-1), np.nan_to_num(points)
        batches = (slice(start, start + _POSES_AT_ONCE) for start in range(0, len(points), _POSES_AT_ONCE))
        shapes = np.concatenate([session.run(None, {"points": points[i], "visible": visible[i]})[0] for i in batches])
        np.savez(f"{stem}.npz", points=shapes, visible=visible)
        draw_shapes(shapes[:_POSES_DRAWN], visible[:_POSES_DRAWN], model["bones"]).save(f"{stem}.png")

    return step


def face3d(session: Any, model: Any, run: Path) -> Step:
    """A mesh takes our search and our fit, and so torch. Here they run photo by photo, around ONNX Runtime."""
    from pathlib import PurePosixPath

    import torch

    from accelvision_common.inference.sinks import Sink
    from accelvision_common.inference.sources import Source
    from accelvision_common.media.images import ImageFile
    from accelvision_common.storage.outputs import Outputs
    from face3d import load

    predictor: Any = load(run)
    predictor.forward = lambda batch: torch.from_numpy(session.run(None, {"crop": (batch["image"] / 255).numpy()})[0])
    predictor.setup()

    def step(path: Path, stem: Path) -> None:
        photo = predictor.read(source := Source(path.name, str(path), ImageFile(path.name, path), path))
        sink = Sink(source, stem.parent, PurePosixPath(), stem.name, Outputs(stem.parent))
        predictor.write(photo, predictor.predict([photo])[0], sink)

    return step


def _run(session: Any, pixels: NDArray[Any]) -> Any:
    """From (H, W, C) to (C', h, w)."""
    return session.run(None, {"picture": np.ascontiguousarray(pixels.transpose(2, 0, 1)[None])})[0][0]


def main(exported: Path, run: Path, inputs: Path, output: Path) -> None:
    session = onnxruntime.InferenceSession(exported)
    model = json.loads(session.get_modelmeta().custom_metadata_map["accelvision"])
    loops = {loop.__name__: loop for loop in (refinenet, cyclegan, east, c3dpo, face3d)}
    step = loops[model["task"]](session, model, run)
    output.mkdir(parents=True, exist_ok=True)
    for path in sorted(inputs.iterdir()):
        step(path, output / path.stem)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
