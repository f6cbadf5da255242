"""How runs and models of earlier formats are read. No other module of this package knows an old format."""

from accelvision_common.storage.migrations.settings import FORMAT_1_PIXELS, Steps, pixel_mapping_changes

CONFIG: Steps = {
    2: {
        "value_range": None,
        "bands": None,
        "palette": "indices",
        "decoder.patch_stride": 16,
        "encoder_optimizer.factors": [],
        "decoder_optimizer.factors": [],
        "augment.vertical_flip": False,
        "augment.rotation": 0.0,
        "augment.blur": 0.0,
        "augment.noise": 0.0,
        "augment.views": 0,
    },
}
MODEL: Steps = {
    2: {
        "decoder.patch_stride": 16,
        "labels.label_names": [],
        "labels.by_palette_colour": False,
        "labels.commonest": None,
        "pixel_mapping": FORMAT_1_PIXELS,
    },
    3: pixel_mapping_changes("pixel_mapping"),
}
