"""Untrained model directories."""

from functools import cache

import numpy as np
import torch

from fera_pipeline.core.cache import Store
from fera_pipeline.corpora.sample.generate import generate_frames
from fera_pipeline.experiments.au.network import build_au_network
from fera_pipeline.experiments.au.settings import AuConfig
from fera_pipeline.models.backbone import Backbone
from fera_pipeline.models.card import Card
from fera_pipeline.models.compiling import compile_face_network, export_head, quantise_graph
from fera_pipeline.models.directory import (
    FRAMES,
    get_frozen_file_name,
    list_graph_names,
    save_seen_images,
)
from fera_pipeline.models.frozen import FrozenRunner
from fera_pipeline.models.network import Network
from fera_pipeline.models.weights import save_weights
from fera_pipeline.vision.cropping import FaceCropper
from tests.support import TINY_BACKBONE


def write_card(directory, config, labels, precision="float32", signature=None, **outputs):
    card = Card(
        labels=labels,
        thresholds=dict.fromkeys(labels, 0.5),
        outputs=outputs,
        design=config,
        signature=signature,
        frame_rate=25,
        precision=precision,
        corpus="fera17",
        label_source="synthetic",
        notices=[],
        seen_people=[],
        training={},
        scores={},
    )
    (directory / "model.json").write_text(card.model_dump_json())
    save_seen_images([], directory)
    return directory


def write_thesis_model(directory, config, pretrained=True):
    directory.mkdir()
    torch.manual_seed(0)
    backbones = [Backbone(config, name, pretrained) for name in config.streams]
    signature = config.build_signature(backbones[0].frozen_context)
    store = Store(directory.with_name(f"{directory.name}-store"))
    for name, graph_name, backbone in zip(
        config.streams, list_graph_names(signature), backbones, strict=True
    ):
        runner = FrozenRunner(backbone, "float32", torch.device("cpu"), store)
        runner.save_weights().copy(directory / get_frozen_file_name(name))
        runner.compile_graph().copy(directory / graph_name)
    network = Network(config, backbones, 1)
    network.logits.weight.data *= 30
    export_head(network, backbones, directory)
    save_weights(network.state_dict(), directory)
    return write_card(directory, config, ["AU12"], signature=signature)


def write_au_model(
    directory, labels=("AU06", "AU12"), label_at="centre", precision="float32", units=128, **outputs
):
    """Its temporal layer changes the scores, and its last label has an intensity."""
    directory.mkdir()
    torch.manual_seed(0)
    config = AuConfig(
        face={"size": 64},
        window={"length": 5, "label_at": label_at},
        model={"backbone": TINY_BACKBONE, "hidden_units": units},
    )
    network = build_au_network(config, labels, labels[-1:], pretrained=True).eval()
    network.head.temporal.blend.data += 0.2
    network.head.readout.data *= 20
    crops = _crop_drawn_faces(config.face)
    with torch.no_grad():  # so that each label is present in about half of the frames
        logits = network([torch.from_numpy(crops)[None]])[0, :, : len(labels)]
        network.head.readout_bias[:, 0] -= logits.median(dim=0).values
    compile_face_network(network, "float32", crops, directory, crops[:8])
    if precision == "int8":  # an untrained network would fail the check that precedes int8
        quantise_graph(directory / FRAMES, crops)
    save_weights(network.state_dict(), directory)
    return write_card(directory, config, labels, precision, intensities=labels[-1:], **outputs)


@cache
def _crop_drawn_faces(settings):
    crops = FaceCropper("foreground").crop_person(generate_frames(40), 0, settings)
    return np.stack([crop.image for crop in crops])
