"""The original's numbers, through the paths that users take: its folders, its YAML and our task."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import torch

import c3dpo
from accelvision_common.cli.parsing import parse_config
from accelvision_common.data.findings import Findings
from accelvision_common.data.samples import fixed_keys
from accelvision_common.storage.tensors import under
from accelvision_common.training.task import Mean
from c3dpo.__main__ import main
from c3dpo.data.dataset import KeypointData
from c3dpo.data.samples import ScoredViews
from c3dpo.geometry.transforms import exponential_map, to_calibrated, unproject
from c3dpo.methods.factorization import losses
from c3dpo.methods.factorization.config import NetworkConfig
from c3dpo.methods.factorization.task import FactorizationTask, Rotations
from c3dpo.metrics import ShapeScorer
from c3dpo.model import live_predictor
from c3dpo.original.checkpoints import original_name, read_any
from c3dpo.original.flags import TRAIN_FLAGS
from c3dpo.original.settings import read_settings
from c3dpo.spec import ModelSpec
from tests.c3dpo.support import CASES, cli, predict, read, write_experiment, write_json
from tests.reference import cases, state_dict
from tests.support import refused

REFERENCE = cases("c3dpo")


def assert_matches(found, expected, tolerance, name=""):
    found, scale = torch.as_tensor(found).detach().double().reshape(expected.shape), expected.abs().max()
    error = (found - expected).abs().max()
    assert error <= (tolerance * scale if scale else 1e-6), f"{name}: {error / scale:.2g}"


@pytest.fixture(scope="module")
def experiments(tmp_path_factory):
    return cache(lambda case: write_experiment(tmp_path_factory.mktemp(case) / "experiment", case))


def batch_of(case, dtype=torch.float32):
    given = under(f"{case}.in.", REFERENCE)
    batch = {"points": given["kp_loc"].to(dtype), "visible": given["kp_vis"] > 0}
    batch["class_mask"] = given.get("class_mask", torch.ones_like(given["kp_vis"])) > 0
    return batch | ({"intrinsics": given["K"][:, [0, 1, 0, 1], [0, 1, 2, 2]].to(dtype)} if "K" in given else {})


def task_of(folder):
    model = read_any(folder)
    config = parse_config(c3dpo.PRESETS, ["--cfg_file", str(folder / "expconfig.yaml")], TRAIN_FLAGS, "c3dpo", "")
    assert (config.network, config.canonical) == (model.spec.network, model.spec.canonical)
    task = FactorizationTask(
        config, KeypointData(train=None, val=None, test=None, findings=Findings(), spec=model.spec)
    )
    task.load_state_dict(model.weights)
    return task


def total_translation(found, in_plane=None):
    """The original's T: all of the shape's place that is not its rotation and scale."""
    factors = found.factors
    rotation = factors.rotation if in_plane is None else in_plane.mT @ factors.rotation
    shift = found.posed - rotation @ (found.shape * (1 if factors.scale is None else factors.scale))
    return rotation, shift.mean(-1)


@pytest.mark.parametrize("case", CASES)
@torch.no_grad()
def test_eval_mode(case, experiments):
    task, batch, expected = task_of(experiments(case)).eval(), batch_of(case), under(f"{case}.eval.", REFERENCE)
    points, visible, mask = batch["points"], batch["visible"], batch["class_mask"][:, None]
    vectors = []
    task.lifter.factorizer.rotation.register_forward_hook(lambda *call: vectors.append(call[-1]))
    found = task.lifter.reconstruct(points, visible, batch.get("intrinsics"))
    # The original goes on from other classes' points at the origin.
    found_masked = replace(found, projected=found.projected * mask, depth=found.depth * mask)
    result = task.lifter.complete(found_masked, points, visible)
    fit = task(batch)["reprojection"]
    outputs = {
        "kp_loc_norm": found.norm.normalize(points, torch.ones_like(visible)),
        "kp_mean": found.norm.origin,
        "shape_coeff": found.factors.coefficients,
        "shape_canonical": found.shape * mask,
        "R_log": vectors[0],
        "R": found.factors.rotation,
        "T": total_translation(found)[1],
        "scale": torch.ones(len(points)) if found.factors.scale is None else found.factors.scale,
        "shape_camera_coord": found.posed * mask,
        "kp_reprojected": found_masked.projected,
        "kp_reprojected_image": result[:, :2],
        "shape_image_coord": result,
        "l_reprojection": fit.total / fit.weight,
    }
    if case == "persp":
        in_camera = unproject(result, batch["intrinsics"])
        outputs |= {
            "kp_reprojected_image": to_calibrated(result[:, :2], batch["intrinsics"]),
            "kp_reprojected_image_uncal": result[:, :2],
            "shape_image_coord_cal": in_camera,
            "shape_image_coord": REFERENCE["persp.in.K"] @ in_camera,
        }
    assert outputs.keys() == expected.keys()
    for name, value in outputs.items():
        assert_matches(value, expected[name], 1e-5, name)


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32], ids=str)
@pytest.mark.parametrize("case", CASES)
def test_a_training_step(case, dtype, experiments, monkeypatch):
    task, batch = task_of(experiments(case)).to(dtype), batch_of(case, dtype)
    rotations = Rotations(
        *(REFERENCE[f"{case}.in.R_{name}"].to(dtype) for name in ("augment", "equivariance", "canonical"))
    )
    seen, reconstruct = {}, task.lifter.reconstruct
    monkeypatch.setattr(task.lifter, "reconstruct", lambda *given: seen.setdefault("found", reconstruct(*given)))
    task.canonicalizer.register_forward_hook(lambda *call: seen.update(psi=call[-1]))
    named = {k: v.total / v.weight if isinstance(v, Mean) else v for k, v in task.losses(batch, rotations).items()}
    sum(named.values()).backward()

    found, expected = seen["found"], under(f"{case}.train.", REFERENCE)
    rotation, translation = total_translation(found, rotations.in_plane)
    gradients = {f"grad.{original_name(name)}": parameter.grad for name, parameter in task.named_parameters()}
    outputs = {
        "l_reprojection": named["reprojection"],
        "l_canonicalization": named["canonicalization"] / task.config.loss.canonicalization,
        "objective": sum(named.values()),
        "shape_coeff": found.factors.coefficients,
        "R": rotation,
        "T": translation,
        "shape_camera_coord": found.posed * batch["class_mask"][:, None],
        "psi_shape_coeff": seen["psi"],
        "grad_norm": torch.nn.utils.get_total_norm(gradients.values()),
        **gradients,
        **{f"after.{original_name(name)}": value for name, value in task.state_dict().items()},
    }
    for name, value in expected.items():
        if dtype == torch.float64:
            assert_matches(outputs[name], value, 1e-6, name)
        elif not name.startswith("grad"):
            assert_matches(outputs[name], value, 3e-4, name)
        elif CASES[case][0] == "small":
            assert_matches(outputs[name], value, 1e-3, name)


def test_the_exponential_map_and_the_penalty():
    assert_matches(exponential_map(REFERENCE["so3.in.log"]), REFERENCE["so3.R"], 1e-5)
    assert_matches(losses.pseudo_huber(REFERENCE["huber.in.squared"], 0.01), REFERENCE["huber.value"], 1e-5)


@pytest.mark.parametrize(("name", "protocol"), [("h36m", "h36m"), ("up3d", "up3d"), ("masked", "pascal3d")])
def test_the_protocols(name, protocol):
    given, expected = under("metrics.in.", REFERENCE), under(f"metrics.{name}.", REFERENCE)
    defined = given["mask"] if name == "masked" else torch.ones_like(given["mask"])
    rows = zip(given["gt"].tolist(), defined.tolist(), given["scale"].tolist(), given["group"].tolist(), strict=True)
    infos = {
        "h36m": lambda scale, group: {"h36m_info": {"scale": scale, "action_name": group}},
        "masked": lambda scale, group: {"p3d_info": {"p3d_class": group}},
        "up3d": lambda scale, group: {},
    }
    entries = [
        {"kp_loc": truth[:2], "kp_vis": [1] * 17, "kp_loc_3d": truth, "kp_defined": mask, **infos[name](scale, group)}
        for truth, mask, scale, group in rows
    ]
    keypoints, _ = read(write_json("poses.json", entries))
    assert keypoints.protocol == protocol

    spec = ModelSpec(points=17, network=NetworkConfig(width=4, blocks=0))
    lifter = spec.lifter().eval()
    lifter.complete = lambda *_: given["pred"]
    scorer = ShapeScorer(live_predictor(lifter, spec))
    with torch.no_grad():
        measures = scorer.evaluate(ScoredViews(keypoints, False, protocol).batch(fixed_keys(range(12))))
    scores = scorer.summarize(measures)
    for key in ("MPJPE_orig", "MPJPE_flip", "MPJPE_best", "stress"):
        assert_matches(measures[key.lower()], expected[f"EVAL_{key}"], 1e-5, key)
        assert_matches(scores[key.lower()], expected[f"mean.EVAL_{key}"], 1e-5, key)
    assert scores["mpjpe_one_sign"] == min(scores["mpjpe_orig"], scores["mpjpe_flip"]) > scores["mpjpe_best"]


@pytest.mark.parametrize("case", CASES)
def test_a_converted_model_predicts_the_originals_numbers_and_converts_back(case, experiments):
    cli("convert", "--input", experiments(case), "--output", "model.safetensors")
    given = {name: value for name, value in under(f"{case}.in.", REFERENCE).items() if not name.startswith("R_")}
    entries = [{name: value[row].tolist() for name, value in given.items()} for row in range(len(given["kp_loc"]))]
    written = predict("model.safetensors", write_json("poses.json", entries))
    own = batch_of(case)["class_mask"].numpy()
    assert np.array_equal(np.isfinite(written["points"]).all(-1), own)
    ours, theirs = ("camera_points", "shape_image_coord_cal") if case == "persp" else ("points", "shape_image_coord")
    assert_matches(written[ours][own], REFERENCE[f"{case}.eval.{theirs}"].mT[own], 1e-5)
    called = c3dpo.load("model.safetensors")(given["kp_loc"].mT, given["kp_vis"], K=given.get("K"))
    assert np.array_equal(called[own], written["points"][own])

    cli("convert", "--input", "model.safetensors", "--output", "back/model_epoch_00000000.pth")
    returned = torch.load("back/model_epoch_00000000.pth", weights_only=True)
    torch.testing.assert_close(returned, state_dict("c3dpo", CASES[case][0]), rtol=0, atol=0)
    assert read_any(Path("back")).spec == read_any(experiments(case)).spec


def test_the_paper_model_has_the_originals_size_and_first_weights():
    spec = ModelSpec(points=17)
    lifter, canonicalizer = spec.lifter(), spec.canonicalizer()
    sizes = [sum(parameter.numel() for parameter in network.parameters()) for network in (lifter, canonicalizer)]
    assert (sizes[0], sum(sizes)) == (3_635_774, 7_267_912)
    layer = lifter.factorizer.trunk.blocks[0].expand.requires_grad_(False)
    assert float(layer.linear.weight.std()) == pytest.approx(0.01, rel=0.02)
    assert float(layer.norm.weight.mean()) == pytest.approx(0.5, abs=0.05)
    assert not layer.linear.bias.any()


def test_a_checkpoint_without_its_settings(experiments, capsys):
    torch.save({f"module.{name}": value for name, value in state_dict("c3dpo", "small").items()}, "bare.pth")
    cli("convert", "--input", "bare.pth", "--output", "bare.safetensors")
    assert "the original's defaults" in capsys.readouterr().err
    assert read_any(Path("bare.safetensors")).spec.canonical.blocks == 1
    settings = experiments("root") / "expconfig.yaml"
    cli("convert", "--input", "bare.pth", "--output", "root.safetensors", "--settings", settings)
    assert read_any(Path("root.safetensors")).spec == read_any(experiments("root")).spec


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("MODEL: {n_layers: 3}", "phi.3.conv1.weight"),
        ("MODEL: {keypoint_norm_type: to_nose}", "normalize.center"),
        ("MODEL: {root_joint: 17}", "root_joint"),
        ("MODEL: !!python/object/apply:pathlib.Path.touch [!!python/object/apply:pathlib.Path [ran]]", "not plain"),
    ],
)
def test_settings_that_do_not_fit_are_refused(settings, message, capsys):
    folder = write_experiment(Path("experiment"), "root")
    (folder / "expconfig.yaml").write_text(settings)
    assert message in refused(main, ["convert", "--input", folder, "--output", "model.safetensors"], capsys)
    assert not Path("ran").exists()


def test_converting_back_keeps_another_models_settings(experiments, capsys):
    other = write_experiment(Path("other"), "persp")
    before = read_settings(other / "expconfig.yaml")
    message = refused(main, ["convert", "--input", experiments("root"), "--output", other / "new.pth"], capsys)
    assert "describes another model" in message
    assert read_settings(other / "expconfig.yaml") == before
    assert not (other / "new.pth").exists()


@pytest.mark.parametrize("theirs", ["MODEL: {root_joint: 5}", "not: [settings"])
def test_overwrite_replaces_the_settings_too(theirs, experiments):
    Path("expconfig.yaml").write_text(theirs)
    cli("convert", "--input", experiments("root"), "--output", "new.pth", "--overwrite")
    assert read_any(Path("new.pth")).spec == read_any(experiments("root")).spec


def test_the_inputs_own_settings_are_never_replaced(capsys):
    folder = write_experiment(Path("experiment"), "root")
    settings = folder / "expconfig.yaml"
    settings.write_text("MODEL: {keypoint_rescale: 2.0}")
    command = ["convert", "--input", folder, "--output", folder / "new.pth", "--radius", 1, "--overwrite"]
    assert "expconfig.yaml is an input" in refused(main, command, capsys)
    assert settings.read_text() == "MODEL: {keypoint_rescale: 2.0}"
