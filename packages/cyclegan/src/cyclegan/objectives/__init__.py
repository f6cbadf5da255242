"""The three ways to train a translation. Each is a `Translation` with its own losses."""

from cyclegan.config import Config
from cyclegan.data.dataset import TranslationData
from cyclegan.objectives.cycle import CycleGAN
from cyclegan.objectives.painting import Painting
from cyclegan.objectives.pix2pix import Pix2Pix
from cyclegan.task import Translation


def build_task(config: Config, data: TranslationData) -> Translation:
    if config.generator.arch == "painter":
        return Painting(config, data)
    return Pix2Pix(config, data) if config.paired else CycleGAN(config, data)
