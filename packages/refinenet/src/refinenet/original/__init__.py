"""The originals' flags and checkpoints."""
