"""Using a trained model: over a folder, in tiles, or as ONNX."""
