"""The history of fakes that steadies a discriminator."""

import torch
from torch import Tensor


class ImagePool:
    def __init__(self, size: int) -> None:
        self.size = size
        self.pictures: list[Tensor] = []
        """Each (C, H, W). They are replaced, never changed, so a copy of the list is a snapshot."""

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def exchange(self, fakes: Tensor) -> Tensor:
        """Take in new fakes. Once full, give back an older one in place of each, half of the time."""
        if self.size == 0:
            return fakes
        # Drawn on the host, so that choosing makes no device wait.
        slots = torch.randint(2 * self.size, (len(fakes),), device="cpu").tolist()
        shown = []
        for fake, slot in zip(fakes, slots, strict=True):
            if len(self.pictures) < self.size:
                self.pictures.append(fake.clone())
            elif slot < self.size:
                fake, self.pictures[slot] = self.pictures[slot], fake.clone()
            shown.append(fake)
        return torch.stack(shown)
