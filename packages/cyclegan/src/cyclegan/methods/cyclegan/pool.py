"""The history of generated images that stabilises a discriminator."""

import torch
from torch import Tensor


class ImagePool:
    def __init__(self, size: int) -> None:
        self.size = size
        self.images: list[Tensor] = []
        """Each is (C, H, W). They are never changed in place, so a copy of the list is a snapshot."""

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def exchange(self, fakes: Tensor) -> Tensor:
        """Store new fakes. Once the pool is full, return an older one in place of each, with probability 0.5."""
        if self.size == 0:
            return fakes
        # Drawn on the host, to avoid synchronising with the device.
        slots = torch.randint(2 * self.size, (len(fakes),), device="cpu").tolist()
        shown = []
        for fake, slot in zip(fakes, slots, strict=True):
            if len(self.images) < self.size:
                self.images.append(fake.clone())
            elif slot < self.size:
                fake, self.images[slot] = self.images[slot], fake.clone()
            shown.append(fake)
        return torch.stack(shown)
