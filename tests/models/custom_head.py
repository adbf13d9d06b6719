"""A user's `model.head`."""

from torch import nn


class AttentionHead(nn.Module):
    def __init__(self, feature_count, width=8):
        super().__init__()
        self.project, self.attend = nn.Linear(feature_count, width), nn.Linear(width, 1)

    def forward(self, windows):
        frames = self.project(windows).tanh()
        return (frames * self.attend(frames).softmax(dim=1)).sum(dim=1)
