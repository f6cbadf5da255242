import json
from pathlib import Path

import numpy as np
import torch
import yaml

from accelvision_common.data.loading import read_data
from c3dpo.__main__ import main
from c3dpo.config import Config
from c3dpo.data.dataset import KeypointDataset
from c3dpo.data.demo import generate
from c3dpo.data.formats.files import read_file
from c3dpo.data.sources import find_files_by_split, read_together
from c3dpo.keypoints.reading import Reading
from c3dpo.original.settings import nested
from tests.reference import state_dict

_NETWORK = (
    "--network.width 16 --network.blocks 1 --network.basis 4 --canonical.width 8 --canonical.blocks 1 "
    "--canonical.samples 2 --camera.fit-translation --augment.occlusion 0.4 --augment.noise 0.01"
).split()
TINY = [*_NETWORK, *"--batch-size 16 --steps 4 --wandb.mode disabled --device cpu --threads 1 --log-every 1".split()]
TINY_BEST = "--preset best --regressor.width 32 --regressor.blocks 1 --log-every 100".split()

_SHIPPED = {"MODEL.independent_phi_for_aug": True, "MODEL.z_augment_rot_angle": 0.3925}
_SHIPPED |= {"MODEL.z_equivariance_rot_angle": 0.3925}
_SMALL = _SHIPPED | {
    "MODEL.n_fully_connected": 64,
    "MODEL.n_layers": 2,
    "MODEL.shape_basis_size": 6,
    "MODEL.canonicalization.n_fully_connected": 64,
    "MODEL.canonicalization.n_layers": 1,
    "MODEL.canonicalization.n_rand_samples": 2,
    "MODEL.camera_translation": True,
    "MODEL.camera_scale": True,
    "MODEL.independent_phi_for_aug": False,
    "MODEL.loss_weights.l_canonicalization": 0.5,
}
# The reference cases: the layout of each one's weights, and its settings in the original's words.
CASES = {
    "h36m": ("h36m", _SHIPPED | {"MODEL.connectivity_setup": "h36m"}),
    "pascal3d": (
        "pascal3d",
        _SHIPPED | {"MODEL.n_keypoints": 124, "MODEL.keypoint_rescale": 0.01, "MODEL.argmin_translation": True},
    ),
    "root": (
        "small",
        _SMALL
        | {"MODEL.keypoint_norm_type": "to_root", "MODEL.root_joint": 7, "MODEL.camera_xy_translation": True}
        | {"MODEL.keypoint_rescale": 0.5, "MODEL.huber_scaling": 0.1},
    ),
    "persp": (
        "small",
        _SMALL
        | {"MODEL.projection_type": "perspective", "MODEL.depth_offset": 3.0, "MODEL.perspective_depth_threshold": 2.5},
    ),
}


def write_experiment(folder, case):
    """An original's experiment folder, with the Python tags that it writes."""

    class Tagging(yaml.SafeDumper):
        pass

    def attr_dict(dumper, values):
        items = dumper.represent_mapping("tag:yaml.org,2002:map", values)
        key = dumper.represent_str("dictitems")
        return yaml.MappingNode("tag:yaml.org,2002:python/object/new:tools.attr_dict.AttrDict", [(key, items)])

    Tagging.add_representer(dict, attr_dict)
    Tagging.add_representer(
        tuple, lambda dumper, items: dumper.represent_sequence("tag:yaml.org,2002:python/tuple", items)
    )
    layout, settings = CASES[case]
    folder.mkdir(parents=True)
    (folder / "expconfig.yaml").write_text(yaml.dump(nested(settings | {"SOLVER.betas": (0.9, 0.99)}), Dumper=Tagging))
    torch.save(state_dict("c3dpo", layout), folder / "model_epoch_00000000.pth")
    return folder


def write_json(path, document):
    Path(path).write_text(json.dumps(document))
    return Path(path)


def write_npz(path, count=40, seed=0, perspective=False, **changes):
    arrays = generate(count, seed, perspective) | changes
    np.savez(path, **{name: value for name, value in arrays.items() if value is not None})
    return Path(path)


def entries(count, seed=0):
    """Generated samples in the original's format, about as large as its own."""
    truth = generate(count, seed)["points_3d"]
    truth = (truth - truth[:, :1]) / 100
    return [
        {
            "kp_loc": pose.T[:2].tolist(),
            "kp_vis": [1] * len(pose),
            "kp_loc_3d": pose.T.tolist(),
            "h36m_info": {"scale": 500.0, "action_name": f"clip{row * 10 // count}"},
        }
        for row, pose in enumerate(truth)
    ]


def coco(sizes=(4, 3), count=24):
    """Annotations of several categories, which take turns."""
    random = np.random.default_rng(0)
    categories = [
        {"id": 5 + index, "name": f"kind{index}", "keypoints": list("abcdefgh"[:size]), "skeleton": [[1, 2], [2, size]]}
        for index, size in enumerate(sizes)
    ]
    annotations = []
    for row in range(count):
        triples = [[*random.integers(1, 400, 2).tolist(), 1 + slot % 2] for slot in range(sizes[row % len(sizes)])]
        category = 5 + row % len(sizes)
        annotations.append(
            {"id": 100 + row, "image_id": row // 2, "category_id": category, "keypoints": np.ravel(triples).tolist()}
        )
    return {"categories": categories, "annotations": annotations}


def read(path, min_confidence=0.5):
    reading = Reading(min_confidence, labels=True)
    return read_file(Path(path), reading), reading.findings


def read_all(path, **settings):
    reading = Reading(0.5, **settings)
    (inputs,) = find_files_by_split(Path(path), reading.findings).values()
    return read_together(inputs, reading), reading.findings


def data_of(path, **settings):
    return read_data(KeypointDataset, Config(data=path if isinstance(path, tuple) else str(path), **settings))


def cli(*arguments):
    main([str(argument) for argument in arguments])


def train(data, output, *arguments):
    cli("train", "--data", data, "--output", output, "--preset", "paper", *TINY, *arguments)
    return Path(output)


def evaluate(model, data, capsys, *arguments):
    capsys.readouterr()
    cli("evaluate", "--model", model, "--data", data, "--device", "cpu", *arguments)
    return json.loads(capsys.readouterr().out)


def predict(model, source, *arguments):
    cli("predict", "--model", model, "--input", source, "--output", "out", "--device", "cpu", *arguments)
    return dict(np.load(Path("out", Path(source).name.partition(".")[0] + ".npz")))


# The rigidity loss, which these runs leave off, compares the samples of one micro-batch.
EXACT = "--network.freeze-bn --augment.no-turn --augment.no-equivariance --canonical.angle 0".split()


def tiny_run(folder):
    folder.mkdir(parents=True, exist_ok=True)
    write_npz(folder / "train.npz", 40, seed=0, points_3d=None)
    write_npz(folder / "val.npz", 7, seed=1)
    return ["--data", str(folder), *_NETWORK, "--batch-size", "8", "--schedule.epoch-samples", "None"]


def tiny_inputs(folder):
    return folder / "val.npz"
