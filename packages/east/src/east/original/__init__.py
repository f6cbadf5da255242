"""Moving from the original AdvancedEAST and its Ascend port: their flags and checkpoints."""
