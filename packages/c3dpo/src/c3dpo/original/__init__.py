"""The settings and checkpoints of facebookresearch/c3dpo_nrsfm."""
