"""The presets."""

from dataclasses import replace

from refinenet.config import (
    AugmentConfig,
    Config,
    DecoderConfig,
    EncoderConfig,
    LossConfig,
    OptimizerConfig,
    StagesConfig,
)

_ADAMW = OptimizerConfig(algorithm="adamw", weight_decay=0.01, schedule="linear", warmup=0.03)

_QUICK = Config(
    preset="quick",
    steps=1200,
    ema=0.98,
    size=288,
    encoder=EncoderConfig(name="resnet18.a1_in1k", frozen_levels=1),
    decoder=DecoderConfig(arch="compact", width=64),
    encoder_optimizer=replace(_ADAMW, lr=2e-3),
    decoder_optimizer=replace(_ADAMW, lr=6e-3),
    # Many small crops first, then large ones with frozen BatchNorm, which is closer to whole images.
    stages=StagesConfig(
        epochs=(12, 4),
        batch_size=(6, 3),
        crop_size=(160, 224),
        shorter_side=(160, 224),
        low_scale=(0.6, 0.8),
        high_scale=(1.1, 1.25),
        batch_norm=("train", "frozen"),
    ),
    augment=AugmentConfig(recipe="densetorch", colour=0.3, rare_chance=0.5),
    loss=LossConfig(balance=0.3, dice=1.0),
    eval_every=600,
    save_every=300,
)

# methods/best.py derives the other settings.
_BEST = Config(
    preset="best",
    encoder=EncoderConfig(name="facebook/dinov2-small", frozen_levels=4),
    decoder=DecoderConfig(arch="detail", width=32, dropout=0.2),
    encoder_optimizer=replace(_ADAMW, lr=3e-5, warmup=0.1),
    decoder_optimizer=replace(_ADAMW, lr=1e-2, weight_decay=0.02),
    stages=StagesConfig(
        epochs=40, batch_size=6, crop_size=192, shorter_side=192, low_scale=0.78, high_scale=1.25, batch_norm="train"
    ),
    augment=AugmentConfig(recipe="densetorch", colour=0.25, rare_chance=0.3),
    loss=LossConfig(balance=0.1, dice=1.0),
    log_every=100,
)

_PAPER = Config(decoder=DecoderConfig(pool_at_stride_4=False), stages=StagesConfig(subset=("sbd", "voc")))

_LIGHT = Config(encoder=EncoderConfig(name="resnet50.tv_in1k"), decoder=DecoderConfig(arch="light"))

PRESETS: dict[str, Config] = {
    "demo": replace(
        _QUICK,
        preset="demo",
        steps=300,
        ema=0.95,
        size=0,
        encoder=EncoderConfig(name="test_resnet", pretrained=False),
        decoder=DecoderConfig(arch="compact", width=32),
        encoder_optimizer=replace(_ADAMW, lr=5e-3),
        decoder_optimizer=replace(_ADAMW, lr=5e-3),
        stages=StagesConfig(
            epochs=12, batch_size=8, crop_size=96, shorter_side=96, low_scale=0.75, high_scale=1.3, batch_norm="train"
        ),
        augment=AugmentConfig(recipe="densetorch", colour=0.1),
        loss=LossConfig(balance=0.2, dice=1.0),
        log_every=20,
        eval_every=100,
        save_every=100,
    ),
    "best": _BEST,
    "quick": _QUICK,
    "paper": _PAPER,
    "light-voc": replace(_LIGHT, preset="light-voc", stages=replace(_PAPER.stages, batch_size=6)),
    "light-nyud": replace(
        _LIGHT,
        preset="light-nyud",
        stages=StagesConfig(epochs=(100, 100, 100), batch_size=6),
        augment=AugmentConfig(recipe="densetorch"),
    ),
}
