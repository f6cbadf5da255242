"""The task contract and the training engine."""
