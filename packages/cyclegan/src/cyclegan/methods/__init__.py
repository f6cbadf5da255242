"""The three ways to train a translation. Each is a `Translation` with its own losses."""

from cyclegan.config import Config
from cyclegan.data.dataset import TranslationData
from cyclegan.methods.cyclegan.task import CycleGAN
from cyclegan.methods.painter.task import Painting
from cyclegan.methods.pix2pix.task import Pix2Pix
from cyclegan.task import Translation


def build_task(config: Config, data: TranslationData) -> Translation:
    if config.generator.arch == "painter":
        return Painting(config, data)
    return Pix2Pix(config, data) if config.paired else CycleGAN(config, data)
