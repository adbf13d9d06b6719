"""An example for `training.loss`."""

from torch import Tensor, nn
from torch.nn import functional


class FocalLoss(nn.Module):
    """The cross-entropy, with less weight on the frames that are already classified well."""

    def __init__(self, gamma: float = 2) -> None:
        super().__init__()
        self.gamma = gamma

    def forward(self, logits: Tensor, targets: Tensor) -> Tensor:
        """Return the loss of each element of (..., labels) `logits`. `targets` are 0 or 1."""
        entropy = functional.binary_cross_entropy_with_logits(logits, targets, reduction="none")
        error_probability = (logits.sigmoid() - targets).abs()
        return error_probability**self.gamma * entropy
