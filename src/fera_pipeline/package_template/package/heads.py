"""An example for `model.head`."""

from torch import Tensor, nn


class AttentionHead(nn.Module):
    """A weighted mean of a window's frames, with weights that depend on each frame."""

    def __init__(self, feature_count: int, width: int = 128) -> None:
        super().__init__()
        self.projection = nn.Sequential(nn.Linear(feature_count, width), nn.ReLU())
        self.attention = nn.Linear(width, 1)

    def forward(self, windows: Tensor) -> Tensor:
        """Map (windows, window length, features) to (windows, width)."""
        frames = self.projection(windows)
        return (self.attention(frames).softmax(dim=1) * frames).sum(dim=1)
