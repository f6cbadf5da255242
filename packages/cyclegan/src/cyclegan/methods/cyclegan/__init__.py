"""CycleGAN, which learns without pairs from two generators that invert each other."""
