"""One small data set of polygons, written as each labelling tool exports it."""

import base64
import io
import json
from itertools import groupby
from pathlib import Path

import numpy as np
import shapely
import yaml
from PIL import Image
from pycocotools import mask as rle

WIDTH, HEIGHT = 64, 48
NAMES = ("weed", "no")  # to YAML, the second is false
SPLITS = {"train": (0, 1, 2), "val": (3,)}


def polygons(seed):
    """(class, outline), from back to front: an L, and a smaller rectangle that covers part of it."""
    ell = np.array([(4, 4), (30, 4), (30, 14), (14, 14), (14, 40), (4, 40)]) + seed
    rectangle = np.array([(24, 8), (52, 8), (52, 26), (24, 26)]) + 2 * seed
    return [(0, ell), (1, rectangle)]


def inside(outline):
    ys, xs = np.mgrid[:HEIGHT, :WIDTH] + 0.5
    return shapely.contains_xy(shapely.Polygon(outline), xs, ys)


def label_map(seed):
    """0 for background, then `NAMES` from 1."""
    labels = np.zeros((HEIGHT, WIDTH), np.uint8)
    for index, outline in polygons(seed):
        labels[inside(outline)] = index + 1
    return labels


def write(path, content):
    """An image, an array of pixels, text, or anything else as JSON."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, np.ndarray | Image.Image):
        (Image.fromarray(content) if isinstance(content, np.ndarray) else content).save(path)
    else:
        path.write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
    return path


def photo(seed):
    return np.stack([label_map(seed) * 100, np.full((HEIGHT, WIDTH), 40 * seed, np.uint8), 9 + label_map(seed)], -1)


def runs(flat):
    return [0] * int(flat[0]) + [len(list(run)) for _, run in groupby(flat)]


def cropped(outline):
    (left, top), (right, bottom) = outline.min(axis=0).tolist(), outline.max(axis=0).tolist()
    return inside(outline)[top:bottom, left:right], left, top


def png_text(pixels):
    encoded = io.BytesIO()
    Image.fromarray(pixels).save(encoded, "PNG")
    return base64.b64encode(encoded.getvalue()).decode()


def as_polygon(outline):
    return [outline.ravel().tolist()]


def as_runs(outline):
    return {"size": [HEIGHT, WIDTH], "counts": runs(inside(outline).ravel("F"))}


def as_compressed(outline):
    encoded = rle.encode(np.asfortranarray(inside(outline), np.uint8))
    return {"size": [HEIGHT, WIDTH], "counts": encoded["counts"].decode()}


def coco_document(seeds, region=as_polygon, ids=(3, 17)):
    """Images are numbered anew in each split, so that each name has a namesake."""
    return {
        "categories": [
            {"id": key, "name": name, "supercategory": "plants"} for key, name in zip(ids, NAMES, strict=True)
        ],
        "images": [
            {"id": seed, "file_name": f"{row}.png", "width": WIDTH, "height": HEIGHT} for row, seed in enumerate(seeds)
        ],
        "annotations": [
            {"id": 2 * seed + index, "image_id": seed, "category_id": ids[index], "segmentation": region(outline)}
            for seed in seeds
            for index, outline in polygons(seed)
        ],
    }


def write_photos(pattern):
    for split, seeds in SPLITS.items():
        for row, seed in enumerate(seeds):
            yield split, row, seed, write(str(pattern).format(split=split, row=row), photo(seed))


def stock_coco(root, region=as_polygon):
    for split, seeds in SPLITS.items():
        write(root / f"annotations/instances_{split}2017.json", coco_document(seeds, region))
        write(root / f"annotations/captions_{split}2017.json", coco_document(seeds) | {"annotations": []})
    list(write_photos(root / "{split}2017/{row}.png"))


def roboflow_coco(root):
    for split, seeds in SPLITS.items():
        document = coco_document(seeds, as_compressed, ids=(1, 2))
        document["categories"].insert(0, {"id": 0, "name": "plants", "supercategory": "none"})
        write(root / split / "_annotations.coco.json", document)
    list(write_photos(root / "{split}/{row}.png"))


def yolo(root, pictures="images/{split}", prefix=""):
    for _, _, seed, image in write_photos(root / pictures / "{row}.png"):
        rows = [(index, *(outline / (WIDTH, HEIGHT)).ravel().round(6)) for index, outline in polygons(seed)]
        label = Path(str(image.with_suffix(".txt")).replace("images", "labels"))
        write(label, "".join(" ".join(map(str, row)) + "\n" for row in rows))
    places = {split: prefix + pictures.format(split=split) for split in SPLITS}
    write(root / "data.yaml", yaml.safe_dump(places) + f"nc: 2\nnames: [{', '.join(NAMES)}]\n")


def labelme(root, masks=False):
    def shape(outline):
        if not masks:
            return {"shape_type": "polygon", "points": outline.tolist()}
        bitmap, left, top = cropped(outline)
        last = [left + bitmap.shape[1] - 1, top + bitmap.shape[0] - 1]
        return {"shape_type": "mask", "points": [[left, top], last], "mask": png_text(bitmap)}

    for _, _, seed, image in write_photos(root / "{split}/{row}.png"):
        shapes = [{"label": NAMES[index], **shape(outline)} for index, outline in polygons(seed)]
        about = {"imagePath": f"..\\old\\{image.name}", "imageWidth": WIDTH, "imageHeight": HEIGHT}
        write(image.with_suffix(".json"), {"shapes": shapes, **about})
    write(root / "labels.txt", "\n".join(("__ignore__", "_background_", *NAMES)))


def cvat(root, masks=False):
    def shape(index, outline):
        common = f'label="{NAMES[index]}" z_order="{index}"'
        if not masks:
            return f'<polygon {common} points="{";".join(f"{x}.00,{y}.00" for x, y in outline)}"/>'
        bitmap, left, top = cropped(outline)
        bounds = f'left="{left}" top="{top}" width="{bitmap.shape[1]}" height="{bitmap.shape[0]}"'
        return f'<mask {common} {bounds} rle="{", ".join(map(str, runs(bitmap.ravel())))}"/>'

    images = [
        f'<image id="{seed}" name="{row}.png" subset="{split}" width="{WIDTH}" height="{HEIGHT}">'
        f"{''.join(shape(*entry) for entry in reversed(polygons(seed)))}</image>"
        for split, row, seed, _ in write_photos(root / "images/{split}/{row}.png")
    ]
    labels = "".join(f"<label><name>{name}</name></label>" for name in NAMES)
    meta = f"<meta><project><labels>{labels}</labels></project></meta>"
    write(root / "annotations.xml", f'<?xml version="1.0"?>\n<annotations>{meta}{"".join(images)}</annotations>')


def voc(root):
    def shape(index, outline):
        fields = "".join(f"<x{n}>{x}</x{n}><y{n}>{y}</y{n}>" for n, (x, y) in enumerate(outline, 1))
        return f"<object><name>{NAMES[index]}</name><polygon>{fields}</polygon></object>"

    for _, _, seed, image in write_photos(root / "{split}/{row}.png"):
        size = f"<size><width>{WIDTH}</width><height>{HEIGHT}</height></size>"
        shapes = "".join(shape(*entry) for entry in polygons(seed))
        write(image.with_suffix(".xml"), f"<annotation>{size}{shapes}</annotation>")
    write(root / "classes.txt", "\n".join(NAMES))


EXPORTS = {
    "COCO polygons": stock_coco,
    "COCO runs": lambda root: stock_coco(root, as_runs),
    "COCO by Roboflow": roboflow_coco,
    "YOLO": yolo,
    "YOLO by Roboflow": lambda root: yolo(root, "{split}/images", "../"),
    "YOLO from Windows": lambda root: yolo(root, prefix="C:\\Users\\me\\plants\\"),
    "LabelMe polygons": labelme,
    "LabelMe masks": lambda root: labelme(root, masks=True),
    "CVAT polygons": cvat,
    "CVAT masks": lambda root: cvat(root, masks=True),
    "VOC polygons": voc,
}


def in_split(found, split):
    return [one for one in found.images if one.split == split]
