import pytest

from tests.inference.support import draw_faces
from tests.models.support import write_au_model
from tests.support import write_video


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    return write_au_model(tmp_path_factory.mktemp("model") / "au")


@pytest.fixture(scope="session")
def clip(tmp_path_factory):
    """A drawn face for 15 frames, then 5 black ones, then the face for 20."""
    images = [image * (not 15 <= index < 20) for index, image in enumerate(draw_faces(40))]
    return write_video(tmp_path_factory.mktemp("clip") / "clip.mp4", images)
