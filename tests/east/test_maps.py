"""The NumPy operations of decoding, against SciPy's and torch's."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy import ndimage
from scipy.spatial import KDTree

from east.geometry.maps import connected_components
from east.geometry.reading_order import _nearest
from east.methods.kernel.pyramid import _enlarge


@pytest.mark.parametrize("diagonal", [False, True])
@pytest.mark.parametrize("shape", [(1, 1), (1, 40), (40, 1), (60, 70)])
def test_components_are_scipys(shape, diagonal):
    for density in np.linspace(0, 1, 11):
        mask = np.random.default_rng(0).random(shape) < density
        labels, count = ndimage.label(mask, np.ones((3, 3)) if diagonal else None)
        found, found_count = connected_components(mask, diagonal)
        assert (found.tolist(), found_count) == ((labels[mask] - 1).tolist(), count)


@pytest.mark.parametrize("count", [2, 30, 1500])
def test_neighbours_are_scipys(count):
    starts, ends = np.random.default_rng(0).uniform(0, 1000, (2, count, 2))
    np.testing.assert_array_equal(_nearest(starts, ends), np.sort(KDTree(starts).query(ends, min(count, 8))[1]))


def test_levels_are_enlarged_as_torch_does():
    maps = torch.rand(2, 9, 13, generator=torch.Generator().manual_seed(0))
    expected = F.interpolate(maps[None], scale_factor=(1.9, 3.7), mode="bilinear")[0].numpy()
    wide = _enlarge(maps.numpy(), np.arange(expected.shape[2]), 3.7, axis=2)
    np.testing.assert_allclose(_enlarge(wide, np.arange(expected.shape[1]), 1.9, axis=1), expected, atol=1e-5)
