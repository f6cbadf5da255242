"""Images, value ranges, video and glTF."""
