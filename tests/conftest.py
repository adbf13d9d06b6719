import fera_pipeline  # noqa: F401 (it sets variables that libraries read on import)

# isort: split
import os
import shutil
from pathlib import Path

import pytest
import timm
import torch
from hypothesis import settings
from safetensors.torch import save_file

from fera_pipeline.core.cache import Store
from fera_pipeline.corpora.sample.generate import generate_sample
from tests.support import TINY_BACKBONE

# Tests read the face mesh from FERA_MODELS, and never download it.
os.environ["FERA_MESH_URL"] = "file:///missing"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    if "FERA_TEST_DATA" not in os.environ:
        pytest.skip("FERA_TEST_DATA does not name the directory of real data")
    return Path(os.environ["FERA_TEST_DATA"])


@pytest.fixture(scope="session", autouse=True)
def models_folder(tmp_path_factory):
    """FERA_MODELS, with a tiny untrained ResNet added, so that tests need no download."""
    directory = tmp_path_factory.mktemp("models")
    for source in (os.environ.get("FERA_MODELS"), f"{os.environ.get('FERA_TEST_DATA')}/models"):
        if source and Path(source).is_dir():
            shutil.copytree(source, directory, copy_function=shutil.copyfile, dirs_exist_ok=True)
    directory.chmod(0o700)
    torch.manual_seed(0)
    network = timm.create_model(TINY_BACKBONE, zero_init_last=False)
    save_file(network.state_dict(), directory / f"{TINY_BACKBONE}.safetensors")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FERA_MODELS", str(directory))
        yield directory


@pytest.fixture(scope="session")
def sample(tmp_path_factory):
    return generate_sample(tmp_path_factory.mktemp("corpus") / "sample", views=[6])


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "store")


@pytest.fixture(scope="session")
def shared_store(tmp_path_factory):
    return Store(tmp_path_factory.mktemp("store"))
