"""Fixed texture patterns, so that the generator only has to learn which to put where.

A decoder that upsamples smoothly is slow to learn high frequencies. Transposed convolutions and pixel shuffles learn
them quickly, but give checkerboard patterns.
"""

import math
from functools import cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

_TILE = 128  # the waves repeat after this many pixels
_ORIENTATIONS = 8
_FINEST, _PERIOD_RATIO = 3.0, 1.52  # the shortest period in pixels, and the ratio between successive periods
_MIN_PERIODS = 16  # of the coarsest wave, across an image
_BANDWIDTH = 0.11  # relative to a wave's frequency, so that it keeps its direction for a few periods


class Waves(nn.Module):
    """Band-pass noise at several scales and orientations, of nearly even amplitude. It is the same in every model."""

    tiles: Tensor

    def __init__(self, image_size: int | None) -> None:
        super().__init__()
        octaves = math.log(image_size / _MIN_PERIODS / _FINEST, _PERIOD_RATIO) if image_size else 0
        self.register_buffer("tiles", torch.tensor(_tiles(max(math.floor(octaves) + 1, 3))), persistent=False)
        self.count = self.tiles.shape[-1]

    def forward(self, weights: Tensor, phase: Tensor) -> Tensor:
        """The waves mixed by `weights` (N, count, H / 2, W / 2) and shifted by `phase`. Gives (N, 1, H, W)."""
        batch, _, height, width = weights.shape
        # The offset is random only in training, so that a still scene in a video does not flicker.
        top, left = torch.randint(_TILE, (2,), device=weights.device) if self.training else (0, 0)
        rows = (torch.arange(2 * height, device=weights.device) + top) % _TILE
        columns = (torch.arange(2 * width, device=weights.device) + left) % _TILE
        waves = self.tiles.index_select(0, rows).index_select(1, columns).reshape(height, 2, width, 4, self.count)
        # Each weight serves a block of 2 x 2 pixels: one small product for each block, of contiguous matrices.
        blocks = waves.transpose(1, 2).reshape(height * width, 8, self.count)
        mixed = blocks @ weights.permute(2, 3, 1, 0).reshape(height * width, self.count, batch).contiguous()
        mixed = mixed.reshape(height, width, 2, 2, 2, batch).permute(5, 4, 0, 2, 1, 3)
        mixed = mixed.reshape(batch, 2, 2 * height, 2 * width)
        return mixed[:, :1] * phase.cos() + mixed[:, 1:] * phase.sin()


@cache
def _tiles(scales: int) -> NDArray[np.float32]:
    """The real and the imaginary part of each wave: (side, side, 2, count)."""
    random = np.random.RandomState(0)  # its stream is frozen across NumPy releases, as stored models need
    down, across = np.meshgrid(np.fft.fftfreq(_TILE), np.fft.fftfreq(_TILE), indexing="ij")
    waves = []
    for period in _FINEST * _PERIOD_RATIO ** np.arange(scales):
        for angle in np.pi * np.arange(_ORIENTATIONS) / _ORIENTATIONS:
            distance = np.hypot(period * across - np.cos(angle), period * down - np.sin(angle))
            noise = random.normal(size=(_TILE, _TILE)) + 1j * random.normal(size=(_TILE, _TILE))
            wave = np.fft.ifft2(noise * np.exp(-0.5 * (distance / _BANDWIDTH) ** 2))
            waves.append(1.3 * wave / (np.abs(wave) + 0.3 * np.abs(wave).mean()))
    return np.ascontiguousarray(np.stack([np.real(waves), np.imag(waves)]).transpose(2, 3, 0, 1), np.float32)
