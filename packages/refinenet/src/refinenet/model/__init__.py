"""The networks, and the settings that they are built from."""
