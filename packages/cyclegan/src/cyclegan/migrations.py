"""How runs and models of earlier formats are read. No other module of this package knows an old format."""

from accelvision_common.storage.migrations.settings import FORMAT_1_PIXELS, Steps, pixel_mapping_changes

CONFIG: Steps = {
    2: {
        "value_range": None,
        "bands": None,
        "paired": False,
        "only": None,
        "freedom": 0.3,
        "zoom": 1.0,
        "encoder": {"name": "resnet18.a1_in1k", "pretrained": True, "weights": None},
        "loss.l1": 100.0,
        "loss.perceptual": 0.0,
        "loss.structure": 0.0,
        "schedule.last_epoch": None,
    },
}
MODEL: Steps = {
    2: {
        "mapping_a": FORMAT_1_PIXELS,
        "mapping_b": FORMAT_1_PIXELS,
        "paired": False,
        "encoder": None,
        "least_scene": 0.0,
    },
    3: pixel_mapping_changes("mapping_a") | pixel_mapping_changes("mapping_b"),
}
HASHED_BEFORE_HOLD_OUT = True
