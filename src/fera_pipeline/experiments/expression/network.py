"""The expression network: a backbone's mean, and a logit for each class."""

from torch import nn

from fera_pipeline.experiments.expression.settings import ExpressionConfig
from fera_pipeline.models.card import Card
from fera_pipeline.models.face_network import FaceNetwork, FrameNetwork, build_body

DROPOUT = 0.1


def build_expression_network(
    config: ExpressionConfig, classes: int, pretrained: bool
) -> FaceNetwork:
    size = config.model.input_size or config.face.size
    body, (channels, _, _) = build_body(config.model, size, pretrained)
    readout = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())
    frames = FrameNetwork(body, readout, size, config.model.colour, normalise=True)
    return FaceNetwork(frames, nn.Sequential(nn.Dropout(DROPOUT), nn.Linear(channels, classes)))


def build_saved_network(card: Card) -> FaceNetwork:
    return build_expression_network(card.parse_config(ExpressionConfig), len(card.labels), False)
