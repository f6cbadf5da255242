import numpy as np
import pytest
from scipy import ndimage

from east.config import PRESETS, DecodeConfig
from east.geometry.quads import clockwise_from_top_left, is_convex, signed_area
from east.methods.ends.decoding import quads as decoding
from east.methods.ends.decoding.quads import decode
from east.methods.ends.inference import EndsMaps
from east.methods.ends.targets import END, INSIDE, OFFSETS, SIDE
from east.methods.ends.tuning import EndsScorer
from tests.east.support import box, iou, perfect_output

PLAIN, FULL = DecodeConfig(recover=False, split=False), DecodeConfig()


def found(output, config=FULL, shrink=0.2):
    return clockwise_from_top_left(decode(output, [config], shrink)[0])


@pytest.mark.parametrize("preset", ["paper", "quick"])
@pytest.mark.parametrize("config", [PLAIN, FULL])
def test_decoding_the_labels_returns_the_quads(preset, config):
    rng, settings = np.random.default_rng(0), PRESETS[preset].labels
    for _ in range(100):
        height = rng.uniform(16, 40)
        quad = box(*rng.uniform(120, 136, 2), height * rng.uniform(2, 6), height, rng.uniform(-90, 90))
        quad += rng.uniform(-0.08, 0.08, (4, 2)) * height
        quads = found(perfect_output([quad], 256, 256, **vars(settings)), config, settings.shrink)
        np.testing.assert_allclose(quads, clockwise_from_top_left(quad[None]), atol=1e-3)


@pytest.mark.parametrize("degrees", [0, 25, -50, 90])
@pytest.mark.parametrize(("lost", "least_iou"), [([0], 0.85), ([1], 0.85), ([0, 1], 0.8)])
def test_text_that_lights_up_gets_a_box_though_an_end_was_not_found(lost, least_iou, degrees):
    quad = box(128, 128, 150, 26, degrees)
    output = perfect_output([quad], 256, 256)
    output[SIDE, np.isin(output[END] > 0, lost)] = -6
    assert not len(found(output, PLAIN))
    (recovered,) = found(output)
    assert iou(recovered, quad) > least_iou


def test_votes_that_do_not_fit_their_region_are_overruled():
    quad = box(128, 64, 150, 26)
    output = perfect_output([quad])
    output[OFFSETS] *= 4
    assert iou(found(output, PLAIN)[0], quad) < 0.3
    assert iou(found(output)[0], quad) > 0.8


@pytest.mark.parametrize("degrees", [0, 20])
@pytest.mark.parametrize("step", [(0, 24), (110, 0)], ids=["stacked", "in a row"])
def test_neighbouring_lines_that_fuse_are_divided(step, degrees):
    turn = np.radians(degrees)
    step = np.array(step) @ [(np.cos(turn), np.sin(turn)), (-np.sin(turn), np.cos(turn))]
    centres = (80, 50) + np.arange(3)[:, None] * step
    quads = np.array([box(*centre, 100, 22, degrees) for centre in centres])
    output = perfect_output(quads, 192, 384)
    for x, y in np.linspace(centres[0], centres[-1], 200) // 4:  # a bridge of text cells
        output[INSIDE, int(y), int(x)] = 6
    assert len(found(output, PLAIN)) == 1
    divided = found(output)
    np.testing.assert_allclose(divided[np.argsort(divided.sum(axis=(1, 2)))], quads, atol=1e-3)


def test_one_line_with_scattered_votes_stays_whole():
    quad = box(128, 64, 200, 40)
    for seed in range(10):
        output = perfect_output([quad])
        output[OFFSETS] += np.random.default_rng(seed).normal(0, 6, output[OFFSETS].shape)
        (whole,) = found(output)
        assert iou(whole, quad) > 0.8


def test_confidence_is_the_mean_text_score_and_orders_the_detections():
    output = perfect_output([box(60, 30, 100, 24), box(160, 90, 40, 24)])
    output[INSIDE, :16] = np.minimum(output[INSIDE, :16], np.log(0.92 / 0.08))
    maps = EndsMaps(output, size=(128, 256), resized=(256, 128), shrink=0.2)
    both = maps.detections(FULL)
    np.testing.assert_allclose(both.confidences, [0.9975, 0.92], atol=1e-4)
    np.testing.assert_allclose(both.quads, [box(80, 180, 20, 48), box(30, 60, 50, 48)], atol=1e-3)
    assert len(maps.detections(DecodeConfig(min_confidence=0.95))) == 1


@pytest.mark.parametrize("bias", [-50, -1, 2, 50])
def test_noise_gives_only_quads_that_the_icdar_server_accepts(bias):
    output = np.random.default_rng(0).normal(bias, 4, (7, 184, 184)).astype(np.float32)
    detections = EndsMaps(output, (500, 300), (736, 736), 0.2).detections(FULL)
    corners = np.rint(detections.quads)
    assert (len(detections) > 0) == (bias > -50)
    assert (is_convex(corners) & (signed_area(corners) > 0)).all()
    assert ((corners >= 0) & (corners <= (500, 300))).all()
    assert ((detections.confidences >= 0.9) & (detections.confidences <= 1)).all()


@pytest.mark.parametrize("max_cells", [2**20, 3 * 32 * 64])
def test_decoding_under_many_thresholds_at_once_gives_what_each_gives_alone(max_cells, monkeypatch):
    monkeypatch.setattr(decoding, "_MAX_CELLS", max_cells)
    output = perfect_output([box(70, 30, 100, 22), box(70, 54, 100, 22), box(190, 90, 90, 30, 20)])
    output[INSIDE, 6:14, 17] = 0.5  # fuses the first two under the lower thresholds
    output += ndimage.gaussian_filter(np.random.default_rng(0).normal(0, 9, output.shape), (0, 1, 1))
    maps, configs = EndsMaps(output, (256, 128), (256, 128), 0.2), [PLAIN, *EndsScorer.threshold_grid(FULL)[::5]]
    together = maps.detections_for_each(configs)
    assert len({len(detections) for detections in together}) > 2
    for config, detections in zip(configs, together, strict=True):
        alone = maps.detections(config)
        np.testing.assert_array_equal(detections.quads, alone.quads)
        np.testing.assert_array_equal(detections.confidences, alone.confidences)
