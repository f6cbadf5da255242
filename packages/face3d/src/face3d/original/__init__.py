"""The flags and checkpoints of Deep3DFaceRecon_pytorch."""
