"""Settings: their dataclasses, how they are stored, and how `best` chooses them."""
