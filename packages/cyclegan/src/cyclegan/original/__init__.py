"""The flags and checkpoints of pytorch-CycleGAN-and-pix2pix and of its Ascend port."""
