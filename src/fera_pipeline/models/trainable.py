"""The interface between a network and the training loop."""

from collections.abc import Iterable, Sequence

from torch import Tensor, nn


class Trainable(nn.Module):
    """Maps (runs, before + length + after, ...) a stream to (runs, length, outputs).

    Attributes:
        reach: the temporal context: the frames read before and after a scored one.
        trained_fraction: the fraction of its epochs that the loop has started.
    """

    temporal_context = (0, 0)
    trained_fraction = 1.0

    def get_backbone_parameters(self) -> Iterable[nn.Parameter]:
        """Return the pretrained parameters, which have a separate learning rate."""
        return ()

    def get_saved_weights(self) -> dict[str, Tensor]:
        """Return the tensors that a model directory holds beside the graphs."""
        return self.state_dict()

    def fit_standardisation(self, batches: Iterable[Sequence[Tensor]]) -> None:
        """Fit any input statistics. Called once, before the first epoch, with training batches."""
