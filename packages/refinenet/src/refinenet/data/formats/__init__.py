"""The layouts of images and masks on disk, and the file formats that need their own reader."""
