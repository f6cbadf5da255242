"""One reader for each format of keypoints."""
