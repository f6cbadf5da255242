"""The contract suite's support for examples/tint."""
