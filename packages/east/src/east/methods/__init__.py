"""The networks. Each takes RGB (N, 3, H, W) in [0, 1], with sides that are multiples of 32.

Outputs are raw. AdvancedEAST's is (N, 7, H/4, W/4), in the channels that `east.methods.ends.targets` names, and the kernel head's
(N, 3, H/2, W/2), in those of `east.methods.kernel.targets`.
"""
