"""RefineNet: a convolutional encoder with the full, light-weight, mobile or compact decoder."""
