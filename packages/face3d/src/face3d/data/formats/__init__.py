"""The layouts of labelled data that face3d reads."""
