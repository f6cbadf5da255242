"""The arrays that hold 2D keypoints, and the helpers that every reader uses to fill them."""
