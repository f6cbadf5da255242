"""Speed and memory, fast against plain. `python -m benchmarks --help` says how."""
