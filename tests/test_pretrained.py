import hashlib
import time
from functools import partial
from types import SimpleNamespace

import huggingface_hub
import numpy as np
import pytest
from safetensors.numpy import save

from fera_pipeline.core import pretrained
from fera_pipeline.core.errors import InputError
from fera_pipeline.core.pretrained import fetch_backbone_weights, locate_backbone
from tests.servers import serve

NAME = "resnet18.tv_in1k"
WEIGHTS = save({"weight": np.arange(64, dtype=np.float32)})


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A model hub on loopback that answers with `status` and `body`, and an empty cache."""
    state = SimpleNamespace(status=200, body=WEIGHTS, length=len(WEIGHTS), paths=[])
    etag = hashlib.sha256(WEIGHTS).hexdigest()

    def handle_request(request):
        state.paths.append(request.path)
        headers = {"ETag": etag, "X-Repo-Commit": "0" * 40, "Content-Length": state.length}
        return state.status, headers, state.body

    monkeypatch.delenv("FERA_MODELS")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
    monkeypatch.setattr(time, "sleep", lambda seconds: None)
    huggingface_hub.close_session()
    with serve(handle_request) as url:
        download = partial(huggingface_hub.hf_hub_download, endpoint=url)
        monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
        yield state


@pytest.mark.parametrize("damaged", [WEIGHTS[:-9], b"", WEIGHTS[:-1] + b"\x01"], ids=len)
def test_a_damaged_cached_file_is_downloaded_again(hub, damaged):
    fetch_backbone_weights(NAME).write_bytes(damaged)
    assert fetch_backbone_weights(NAME).read_bytes() == WEIGHTS
    hub.paths.clear()
    fetch_backbone_weights(NAME)
    assert not hub.paths


@pytest.mark.parametrize(
    "response",
    [{"status": 407}, {"status": 503}, {"body": WEIGHTS[:0]}, {"body": b"<" * len(WEIGHTS)}],
    ids=["proxy refusal", "outage", "cut connection", "login page"],
)
def test_any_download_failure_is_an_input_error(hub, response):
    vars(hub).update(response)
    with pytest.raises(InputError, match=f"Cannot download .* as {NAME}.safetensors"):
        fetch_backbone_weights(NAME)
    vars(hub).update(status=200, body=WEIGHTS)
    assert fetch_backbone_weights(NAME).read_bytes() == WEIGHTS


def test_a_damaged_file_in_fera_models_is_named_and_kept(tmp_path, monkeypatch):
    monkeypatch.setenv("FERA_MODELS", str(tmp_path))
    (path := tmp_path / f"{NAME}.safetensors").write_bytes(WEIGHTS[:-1])
    with pytest.raises(InputError, match=f"{path.name} is damaged"):
        fetch_backbone_weights(NAME)
    assert path.read_bytes() == WEIGHTS[:-1]


def test_weights_come_from_the_repository_that_timm_names(hub):
    fetch_backbone_weights("rdnet_tiny.nv_in1k")
    assert hub.paths[0] == "/naver-ai/rdnet_tiny.nv_in1k/resolve/main/model.safetensors"
    assert locate_backbone("resnet18") == ("timm/resnet18.a1_in1k", "model.safetensors")


@pytest.fixture
def mesh_server(tmp_path, monkeypatch):
    """A server on loopback that sends `body` for the face mesh, and an empty cache."""
    state = SimpleNamespace(status=200, body=WEIGHTS, request_count=0)

    def handle_request(request):
        state.request_count += 1
        return state.status, {"Content-Length": len(state.body)}, state.body

    monkeypatch.delenv("FERA_MODELS")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
    monkeypatch.setattr(pretrained, "MESH_SHA256", hashlib.sha256(WEIGHTS).hexdigest())
    with serve(handle_request) as url:
        monkeypatch.setenv("FERA_MESH_URL", url)
        yield state


def test_the_mesh_is_downloaded_once_and_again_if_damaged(mesh_server):
    assert pretrained.fetch_mesh_weights() == pretrained.fetch_mesh_weights()
    assert mesh_server.request_count == 1
    pretrained.fetch_mesh_weights().write_bytes(WEIGHTS[:-1])
    assert pretrained.fetch_mesh_weights().read_bytes() == WEIGHTS


@pytest.mark.parametrize("response", [{"status": 404}, {"body": b"<html>"}], ids=["404", "hash"])
def test_a_failed_mesh_download_names_the_remedy_and_stores_nothing(
    mesh_server, response, tmp_path
):
    vars(mesh_server).update(response)
    with pytest.raises(InputError, match=f"as {pretrained.MESH_FILE}, and set FERA_MODELS"):
        pretrained.fetch_mesh_weights()
    assert not list(tmp_path.iterdir())


def test_offline_mode_sends_no_request_for_the_mesh(mesh_server, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(InputError, match="HF_HUB_OFFLINE"):
        pretrained.fetch_mesh_weights()
    assert mesh_server.request_count == 0
