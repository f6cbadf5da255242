"""How runs and models of earlier formats are read. No other module of this package knows an old format."""

from accelvision_common.storage.migrations.settings import FORMAT_1_PIXELS, REMOVED, Steps, pixel_mapping_changes

CONFIG: Steps = {
    2: {
        "value_range": None,
        "bands": None,
        "network.head": "ends",
        "resize.max_size": None,
        "resize.octaves": 1,
        "augment.crop_height": None,
        "augment.mirrored": 0.0,
        "augment.rendered": 0.0,
        "augment.rendered_words": 1,
        "loss.dice": 1.0,
        "decode.shape": "rotated",
    },
}
MODEL: Steps = {
    2: {
        "head": "ends",
        "resize.max_size": None,
        "resize.octaves": 1,
        "resize.text_height": 22.0,
        "decode.shape": "rotated",
        "pixel_mapping": FORMAT_1_PIXELS,
    },
    3: {**pixel_mapping_changes("pixel_mapping"), "in_reading_order": REMOVED},
}
