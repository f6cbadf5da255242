"""The layouts of images and masks on disk, one in each module."""
