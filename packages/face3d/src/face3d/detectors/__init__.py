"""Other libraries' ways to find faces and their landmarks. Each needs an extra."""
