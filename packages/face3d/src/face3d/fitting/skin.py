"""Skin attention: each pixel's probability of being skin. It keeps hair and glasses out of the photometric loss.

The two Gaussian mixtures over YCbCr are those that Deng et al. fitted. Their constants are from
Deep3DFaceRecon_pytorch, Copyright (c) 2022 Sicheng Xu, under the MIT licence: see NOTICE.
"""

import numpy as np
from PIL import Image

_TO_YCBCR = np.array([[65.481, 128.553, 24.966], [-37.797, -74.203, 112.0], [112.0, -93.786, -18.214]]) / 255
_BLACK = np.array([16.0, 128.0, 128.0])

# Four components of skin, then four of everything else.
_PRIORS = np.repeat([0.8, 0.2], 4)
_WEIGHTS = np.array([0.24063933, 0.16365987, 0.26034665, 0.33535415, 0.12791070, 0.31130761, 0.34245777, 0.21832393])
_DETERMINANTS = np.array([5692842.5, 5851930.5, 2329131, 1585971, 458703648, 6466488, 90611376, 133097.63])
_MEANS = np.array(
    [
        (113.71862, 103.39613, 164.08226),
        (150.19858, 105.18467, 155.51428),
        (183.92976, 107.62468, 152.71820),
        (114.90524, 113.59782, 151.38217),
        (99.200851, 112.07533, 140.20602),
        (110.91392, 125.52969, 130.19237),
        (129.75864, 129.96107, 126.96808),
        (112.29587, 128.85121, 129.05431),
    ]
)
_PRECISIONS = np.array(  # each symmetric matrix by its entries 00, 01, 02, 11, 12 and 22
    [
        (0.0019472069, 0.0020450759, -0.00060243998, 0.017700525, 0.0051420014, 0.0081308950),
        (0.0027110141, 0.0011036990, 0.0023122299, 0.010707724, 0.010742856, 0.017481629),
        (0.0048026871, 0.00022935172, 0.0077668377, 0.011729696, 0.0081661865, 0.025374353),
        (0.0011989699, 0.0022453172, -0.0010748957, 0.047758564, 0.020332102, 0.024502251),
        (0.00085371657, 0.00071197288, 0.00023958916, 0.0025935620, 0.00076557708, 0.0015042332),
        (0.00024650150, 0.00045542428, 0.00015019422, 0.026412144, 0.018419769, 0.037497383),
        (0.00037054974, 0.00038146760, 0.00040408765, 0.0085505722, 0.0079136286, 0.010982352),
        (0.00013709733, 0.00051228428, 0.00012777430, 0.28237113, 0.10528370, 0.23468947),
    ]
)[:, [[0, 1, 2], [1, 3, 4], [2, 4, 5]]]

# One affine map takes RGB to every component's whitened offset, whose square is twice the exponent.
_ROOTS = np.linalg.cholesky(_PRECISIONS).mT / np.sqrt(2)
_LINEAR = (_ROOTS @ _TO_YCBCR).reshape(-1, 3).astype(np.float32)
_CONSTANT = (_ROOTS @ (_BLACK - _MEANS)[:, :, None]).reshape(-1, 1).astype(np.float32)
_LOG_PEAKS = np.log(_PRIORS * _WEIGHTS / np.sqrt(_DETERMINANTS))[:, None].astype(np.float32)


def skin_attention(image: Image.Image) -> Image.Image:
    """The probabilities as a grey image, for an RGB image."""
    offsets = _LINEAR @ np.asarray(image, np.float32).reshape(-1, 3).T + _CONSTANT
    logs = _LOG_PEAKS - np.square(offsets, out=offsets).reshape(len(_MEANS), 3, -1).sum(axis=1)
    likelihoods = np.exp((logs - logs.max(axis=0)).clip(min=-50))  # below that, denormal numbers would be slow
    probability = likelihoods[:4].sum(axis=0) / likelihoods.sum(axis=0)
    return Image.fromarray(np.rint(255 * probability).astype(np.uint8).reshape(image.height, image.width))
