"""How runs and models of earlier formats are read. No other module of this package knows an old format."""

from accelvision_common.storage.migrations.settings import FORMAT_1_PIXELS, Steps, pixel_mapping_changes

CONFIG: Steps = {
    2: {
        "value_range": None,
        "bands": None,
        "landmarks": {
            "size": 128,
            "frozen_levels": 0,
            "jaw": "outline",
            "renders": 300,
            "occlusion": 0.3,
            "background": 0.15,
            "light": 0.4,
            "blur": 0.25,
            "border": 0.08,
            "render": 0.2,
            "loose": 0.2,
            "negative": 0.08,
        },
    },
}
MODEL: Steps = {
    2: {"pixel_mapping": FORMAT_1_PIXELS, "landmarks": None},
    3: pixel_mapping_changes("pixel_mapping"),
}
HASHED_BEFORE_HOLD_OUT = True
