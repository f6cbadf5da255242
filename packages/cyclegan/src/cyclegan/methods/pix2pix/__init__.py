"""pix2pix, which learns from pairs."""
