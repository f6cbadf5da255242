"""Using a trained model: on single inputs, over a folder, or as ONNX."""
