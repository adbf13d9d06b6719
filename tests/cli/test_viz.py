import pytest
from click.testing import CliRunner

from fera_pipeline.cli.viz import create_viz_app, viz
from fera_pipeline.core.default_conf import DEFAULT_CONF
from fera_pipeline.core.errors import InputError

STEPS = {"decode_video_and_crop_faces", "clean_labels", "compute_label_statistics"}
STEPS |= {"build_sequence_volumes", "train_model", "evaluate_model"}


def test_the_graph_names_each_step_and_the_page_loads_nothing_remote(tmp_path, monkeypatch):
    pytest.importorskip("kedro_viz")
    from fastapi.testclient import TestClient

    monkeypatch.delattr("requests.get")  # with which kedro-viz would query the package index
    client = TestClient(create_viz_app(DEFAULT_CONF.parent, tmp_path))
    page = client.get("/")
    assert "Kedro-Viz" in page.text
    assert "https:" not in page.text
    assert page.headers["Content-Security-Policy"].startswith("default-src 'self'")
    assert not client.get("/api/version").json()["is_outdated"]
    for pipeline in ("train_lstm_rgb", "train_lstm_flow", "train_au"):
        names = {node["name"] for node in client.get(f"/api/pipelines/{pipeline}").json()["nodes"]}
        assert names > {*STEPS, "videos_and_labels"}
        assert ("compute_optical_flow" in names) == pipeline.endswith("flow")


def test_a_missing_data_dir_is_refused(monkeypatch):
    monkeypatch.chdir(DEFAULT_CONF.parent)
    with pytest.raises(InputError, match="dtaa is no directory"):
        CliRunner().invoke(viz, ["dtaa"], catch_exceptions=False)
