"""The networks, and what a model file records about them."""
