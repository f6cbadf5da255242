"""The network. It maps RGB (N, 3, H, W) in [0, 1], with sides that are multiples of 32, to (N, 7, H/4, W/4).

The output is raw: three logits and four offsets, in the channels that `east.labels` names.
"""
