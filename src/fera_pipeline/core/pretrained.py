"""Pretrained weights: from the directory in `FERA_MODELS`, else downloaded once and cached."""

import errno
import hashlib
import os
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path

from fera_pipeline.core.atomic import write_file
from fera_pipeline.core.errors import InputError
from fera_pipeline.core.workers import print_warning

YUNET_FILE = "face_detection_yunet_2023mar.onnx"
YUNET_SHA256 = "8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4"
MESH_FILE = "face_landmarker_with_blendshapes.task"
MESH_SHA256 = "b261925d4aad812b47a0e8d58c1baa1223270a5d1f663d78338bc881c003879d"
MESH_URL = (
    "https://storage.googleapis.com/mediapipe-assets/tasks/testdata/vision/"
    "face_landmarker_v2_with_blendshapes.task?generation=1782184688504388"
)
MAX_MESH_BYTES = 2**22
DOWNLOAD_TIMEOUT_SECONDS = 10


def hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def fetch_yunet_weights() -> Path:
    return _find_local_file(YUNET_FILE, _is_yunet) or _download_file(
        "opencv/face_detection_yunet", YUNET_FILE, YUNET_FILE, _is_yunet
    )


def fetch_mesh_weights() -> Path:
    """MediaPipe's Face Landmarker archive. `FERA_MESH_URL` overrides its download address."""
    return _find_local_file(MESH_FILE, _is_mesh) or _download_mesh()


def fetch_backbone_weights(name: str) -> Path:
    """The safetensors file of a timm model, such as `resnet50.tv_in1k`."""
    local_name = f"{name}.safetensors"
    return _find_local_file(local_name, _is_safetensors) or _download_file(
        *locate_backbone(name), local_name, _is_safetensors
    )


def locate_backbone(name: str) -> tuple[str, str]:
    """The repository (with any `@revision`) and the safetensors file of timm's model `name`."""
    from timm.models import get_pretrained_cfg

    try:
        config = get_pretrained_cfg(name)
    except RuntimeError:  # a tag that this version of timm does not list
        config = None
    if not config or not config.hf_hub_id:
        return f"timm/{name}", "model.safetensors"
    # Pickles are never loaded; a repository's safetensors copy of one is named by convention.
    filename = (config.hf_hub_filename or "pytorch_model.bin").replace("pytorch_model", "model")
    return config.hf_hub_id, re.sub(r"\.(bin|pth?|npz)$", ".safetensors", filename)


def _is_yunet(path: Path) -> bool:
    return hash_file(path) == YUNET_SHA256


def _is_mesh(path: Path) -> bool:
    return hash_file(path) == MESH_SHA256


def _is_safetensors(path: Path) -> bool:
    """Whether the header is valid and describes exactly the file's length."""
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(path, "numpy"):
            return True
    except SafetensorError:
        return False


def _matches_blob_name(path: Path) -> bool:
    """The cache links a large file to a blob that is named by its SHA-256."""
    blob_name = path.readlink().name if path.is_symlink() else ""
    return len(blob_name) != 64 or _hash_file_once(path, path.stat().st_mtime_ns) == blob_name


@cache
def _hash_file_once(path: Path, mtime_ns: int) -> str:
    return hash_file(path)


def _find_local_file(name: str, is_valid: Callable[[Path], bool]) -> Path | None:
    directory = os.environ.get("FERA_MODELS")
    if not directory or not (path := Path(directory, name).expanduser()).is_file():
        return None
    if not is_valid(path):
        raise InputError(
            f"{path} is damaged or is another version. Replace it, or delete it so that it is "
            "downloaded."
        )
    return path


def _download_mesh() -> Path:
    from http.client import HTTPException
    from urllib.request import urlopen

    from huggingface_hub import constants

    path = Path(constants.HF_ASSETS_CACHE, "fera_pipeline", MESH_FILE)
    if path.is_file() and _is_mesh(path):
        return path
    url = os.environ.get("FERA_MESH_URL", MESH_URL)
    try:
        if constants.HF_HUB_OFFLINE:
            raise ValueError("HF_HUB_OFFLINE is set")
        with urlopen(url, timeout=DOWNLOAD_TIMEOUT_SECONDS) as response:
            content = response.read(MAX_MESH_BYTES)
        if hashlib.sha256(content).hexdigest() != MESH_SHA256:
            raise ValueError("the downloaded file is damaged or is another version")
        path.parent.mkdir(parents=True, exist_ok=True)
        with write_file(path) as partial_path:
            partial_path.write_bytes(content)
    except (OSError, HTTPException, ValueError) as error:
        raise InputError(
            f"Cannot download the face mesh from {url} ({error}). {_format_remedy(MESH_FILE)}"
        ) from None
    return path


def _format_remedy(local_name: str) -> str:
    return (
        "Check the network and run again; or fetch the file on another machine, save it in a "
        f"directory as {local_name}, and set FERA_MODELS to that directory."
    )


def _download_file(
    hub_id: str, filename: str, local_name: str, is_valid: Callable[[Path], bool]
) -> Path:
    """The file in Hugging Face's cache, downloaded first if it is missing or damaged."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    repository, _, revision = hub_id.partition("@")
    cached = try_to_load_from_cache(repository, filename, revision=revision or None)
    if is_cached := isinstance(cached, str):
        if is_valid(Path(cached)) and _matches_blob_name(Path(cached)):
            return Path(cached)
        print_warning(f"The cached {filename} of {repository} is damaged, and is downloaded again.")
    try:
        path = Path(
            hf_hub_download(
                repository, filename, revision=revision or None, force_download=is_cached
            )
        )
    except Exception as error:  # HTTP clients, proxies and Xet share no base class
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise
        cause = error.__cause__ or error
        reason = f"{type(cause).__name__}: {str(cause).strip().partition('\n')[0][:200]}"
    else:
        if is_valid(path):
            return path
        reason = "the downloaded file is damaged or is another version"
    raise InputError(
        f"Cannot download {filename} from huggingface.co/{repository} ({reason}). "
        f"{_format_remedy(local_name)}"
    )
