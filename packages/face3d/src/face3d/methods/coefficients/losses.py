"""The losses that only training uses. `fitting.losses` has those that it shares with refinement."""

from torch import Tensor


def identity_loss(first: Tensor, second: Tensor) -> Tensor:
    """The cosine distance between unit embeddings (B, D)."""
    return 1 - (first * second).sum(dim=1).mean()


def centring_prior(identities: Tensor) -> Tensor:
    """The squared mean of a batch's identities (B, K).

    Labels and a mesh never quite agree on where a landmark is. Without this prior, the network absorbs that bias by
    giving everybody the same odd nose and chin. A stronger prior on each face would also reduce the likeness.
    """
    return identities.mean(dim=0).square().sum()
