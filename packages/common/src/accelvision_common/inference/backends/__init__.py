"""The runtimes that a network can run on."""
