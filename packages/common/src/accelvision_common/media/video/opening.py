"""Opens a video, an animation or a TIFF stack."""

from pathlib import Path

from accelvision_common.media.video.clips import VIDEO_SUFFIXES, Clip
from accelvision_common.media.video.reader import open_video
from accelvision_common.media.video.stacks import has_frames, open_stack


def open_clip(path: Path) -> Clip:
    return open_stack(path) if path.suffix.lower() not in VIDEO_SUFFIXES and has_frames(path) else open_video(path)
