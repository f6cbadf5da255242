"""The rule that gives a picture its size. It is stored with a model, so that training and prediction agree."""

from dataclasses import dataclass

from PIL import Image

from east.config import Resampling, ResizeMode

PADDING = (128, 128, 128)
"""The colour that the network sees beyond a picture's edges."""


@dataclass(frozen=True, kw_only=True)
class ResizeRule:
    mode: ResizeMode = "squash"
    size: int = 736
    scale: float = 1.0
    resampling: Resampling = "nearest"

    def resized(self, width: int, height: int) -> tuple[int, int]:
        if self.mode == "squash":
            return self.size, self.size
        factor = self.size / max(width, height)
        if self.mode == "scale":
            factor = max(factor, self.scale)
        return max(round(width * factor), 1), max(round(height * factor), 1)

    @property
    def filter(self) -> Image.Resampling:
        return Image.Resampling[self.resampling.upper()]

    def apply(self, picture: Image.Image) -> Image.Image:
        return picture.resize(self.resized(*picture.size), self.filter)

    def __str__(self) -> str:
        return {
            "squash": f"squashed to {self.size} x {self.size} px",
            "fit": f"longer side to {self.size} px",
            "scale": f"scaled by {self.scale:g}" + (f", longer side at least {self.size} px" if self.size else ""),
        }[self.mode]
