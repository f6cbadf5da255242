"""Videos, animations and TIFF stacks."""
