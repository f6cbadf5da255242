"""The kernel head, after DBNet (Liao et al., 2020) and FAST (Chen et al., 2021).

Each text is shrunk to a kernel, which keeps neighbours apart whatever their length and curvature. The network segments
the kernels and predicts the text's height in them, from which decoding knows how far to grow them back.
"""
