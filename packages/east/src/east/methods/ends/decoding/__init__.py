"""Decodes the network's output to quads, in pixels of its input.

`regions` is the original's decoding: connected text cells, whose ends vote for their corners. `splitting` and
`recovery` fix the two ways in which that fails, and `quads` puts the three together.
"""
