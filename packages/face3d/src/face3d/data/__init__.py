"""Images with their landmarks: finding, reading and checking them."""
