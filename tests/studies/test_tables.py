"""The tables by trial, participant and time, on scores with known means."""

import numpy as np
import pytest

from fera_pipeline.core.errors import InputError
from fera_pipeline.results.eaf import build_eaf_document
from fera_pipeline.results.events import find_events
from fera_pipeline.studies.methods import format_methods
from fera_pipeline.studies.trials import list_study_spans
from tests.studies.support import make_rows, summarize_scores, write_result

NAN = np.nan


def assert_columns(table, columns, expected):
    actual = table[columns.split()].to_numpy(float, na_value=NAN)
    np.testing.assert_allclose(actual, expected, atol=1e-6)


def test_frames_count_by_their_time_and_only_the_main_face_counts(tmp_path):
    times = [0, 0.1, 0.2, 0.4, 0.5, 20]
    faces = make_rows([0.5] * 6, times), make_rows([1, 1, 0, NAN, 1, 0], times, face_id=1)
    write_result(tmp_path / "results", "a", *faces, main_face_id=1)
    scenes = "name,start,end\nshort,0.05,0.45\ngap,1,19\n"
    summary = summarize_scores(tmp_path, {}, scenes=scenes)
    assert_columns(summary.by_scene, "usable_seconds mean face_id", [[0.35, 3 / 7, 1], [0, NAN, 1]])


def test_offsets_coverage_baseline_and_the_group_course(tmp_path):
    summary = summarize_scores(
        tmp_path,
        {"a": np.repeat([0.9, 0.2, 0.8, 0.4], 10), "b": [0.1] * 5 + [0.6] * 10, "c": [NAN] * 30},
        manifest="video,participant,condition,offset\na,P1,x,1\nb,P2,x,-0.5\nc,P3,y,0\n",
        scenes="name,start,end\ncalm,0,1\njoke,1,2\ncalm,2,3\n",
        baseline="Calm",
    )
    released = "participant condition video scene label mean present intensity coverage face_id"
    assert list(summary.by_scene)[:10] == released.split()
    expected = [[0.3, 0, 1, 0], [0.8, 1, 1, 0.5], [0.1, 0, 0.25, NAN], [0.6, 1, 1, NAN]]
    expected += [[NAN, NAN, 0, NAN]] * 2
    assert_columns(summary.by_scene, "mean present coverage change_from_baseline", expected)
    released = "condition second scene label mean sem participants coverage"
    assert list(summary.time_course)[:8] == released.split()
    group = summary.time_course.query("condition == 'x'")
    assert group["scene"].tolist() == ["calm", "joke", "calm"]
    expected = [[0.15, 0.05, 2, 0.75, -0.1], [0.7, 0.1, 2, 1, 0.5], [0.4, NAN, 1, 0.5, 0.1]]
    assert_columns(group, "mean sem participants coverage change_from_baseline", expected)
    notices = " ".join(summary.notices)
    assert all(text in notices for text in ("3 of 6 trials", "from 0% (y)", "from it: P2, P3."))


def test_a_participant_counts_once_and_a_curve_stops_under_half_of_them(tmp_path):
    scores = {"a": [1.0] * 10, "b": [0.0] * 5 + [NAN] * 5, "c": [0.2] * 10, "d": [0.4] * 30}
    manifest = "video,participant\na,P1\nb,P1\nc,P2\nd,P3\n"
    summary = summarize_scores(tmp_path, scores, manifest=manifest)
    expected = [[0, (2 / 3 + 0.6) / 3, 3, 2.75 / 3]]
    assert_columns(summary.time_course, "second mean participants coverage", expected)
    assert_columns(summary.by_participant, "mean trial_count", [[0.5, 2], [0.2, 1], [0.4, 1]])


def test_rows_select_spans_and_faces_and_carry_their_other_columns(tmp_path):
    left, right = np.repeat([0.1, 0.7], 20), np.repeat([0.3, 0.4], 20)
    passer = make_rows([0.9] * 3, face_id=2, x=-50)
    write_result(
        tmp_path / "results", "a", make_rows(right, x=90), make_rows(left, face_id=1), passer
    )
    manifest = (
        "video;participant;condition;start;end;face_id;Age (y);mean\n"
        "a;L;rest;0;2;left;20,5;u\na;L;fun day;2;;Left;20,5;v\n"
        "a;R;rest;0;2;right;31;u\na;R;fun day;2;4;0;31;v\n"
    )
    summary = summarize_scores(tmp_path, {}, manifest=manifest, baseline="rest", bin_seconds=0.5)
    expected = [[1, 0.1, 0], [1, 0.7, 0.6], [0, 0.3, 0], [0, 0.4, 0.1]]
    assert_columns(summary.by_scene, "face_id mean change_from_baseline", expected)
    assert summary.by_scene["manifest_mean"].tolist() == list("uvuv")
    assert summary.time_course["second"].tolist() == [0, 0.5, 1, 1.5] * 2
    wide = summary.by_participant_wide
    assert_columns(wide, "Age_y AU12_mean_fun_day", [[20.5, 0.7], [31, 0.4]])
    assert all(name.isidentifier() for name in [*wide, *summary.by_scene_wide])
    assert_columns(summary.contrasts, "participant_count mean_difference", [[2, -0.35]])
    spans = list_study_spans(tmp_path / "results", tmp_path / "manifest.csv")
    assert_columns(spans, "face_id start end", [[1, 0, 2], [1, 2, 4], [0, 0, 2], [0, 2, 4]])


def test_unusable_time_is_left_out_and_counted_by_cause(tmp_path):
    scores = np.repeat([0.2, NAN, 1, 1, 0.4], [40, 10, 20, 10, 20])
    is_poor = np.repeat([0, 1, 0], [50, 20, 30])
    issues = np.where(is_poor, "blur", "")
    rows = make_rows(scores, quality_ok=1 - is_poor, quality_issue=issues, yaw=np.tile([-3, 5], 50))
    tables = {
        "manifest": "video,participant,start,end\na,P1,0,12\nb,P2,0,1\n",
        "exclusions": "video,start,end,reason,face_id\na.mp4,7,8,sneeze,0\n",
        "speech": "video,start,end,participant\na,8,10,p1\n",
    }
    summary = summarize_scores(tmp_path, {"a": rows, "b": rows}, **tables)
    expected = [[1.6 / 6, 6, 0.2, 1], [0.2, 1, NAN, 1]]
    is_au = summary.by_scene["label"] == "AU12"
    assert_columns(summary.by_scene[is_au], "mean usable_seconds speech_share included", expected)
    assert_columns(summary.by_scene[~is_au], "mean sd present", [[1, 4, NAN]] * 2)
    assert summary.exclusions[["reason", "detail", "seconds"]].to_numpy().tolist() == [
        ["marked span", "sneeze", 1],
        ["no face", "", 1],
        ["low quality", "blur", 2],
        ["not recorded", "", 2],
    ]
    assert summary.exclusions["frame_count"].tolist()[:3] == [10, 10, 20]
    assert "low quality, 15.4%" in format_methods(summary)
    summary = summarize_scores(tmp_path, {}, **tables, exclude_speech=True)
    assert_columns(summary.by_scene[:1], "mean included", [[0.2, 0]])
    assert np.isnan(summary.by_participant["mean"][0])


def test_rates_count_observed_onsets_and_durations_only_whole_events(tmp_path):
    smiles = np.repeat([0.9, 0, 0.9, 0, 0.9, 0, 0.9], [10, 90, 20, 80, 40, 50, 310])
    blinks = np.arange(600) % 50 == 7
    scenes = "name,start,end\na,0,30\n"
    summary = summarize_scores(tmp_path, {"a": {"AU12": smiles, "AU45": blinks}}, scenes=scenes)
    expected = [[4, 6, 3], [6, 12, 0.1]]
    assert_columns(summary.by_scene, "event_count events_per_minute mean_duration", expected)
    expected = [[0, 1, 1, 0], [10, 12, 0, 0], [20, 24, 0, 0], [29, 30, 0, 1]]
    events = summary.events.query("label == 'AU12'")
    assert_columns(events, "onset offset onset_cut offset_cut", expected)


def test_a_coder_corrects_only_the_reviewed_spans(tmp_path):
    rows = make_rows([0.8] * 40)
    path = write_result(tmp_path / "results", "a", rows)
    events = find_events(rows, ["AU12"], 0).assign(onset=1.0, offset=2.0)
    text = build_eaf_document(events, ["AU12"], tmp_path / "a.mp4", path.parent, "P1", 0).decode()
    review = (
        'TIER_ID="AU12 reviewed"><ANNOTATION><ALIGNABLE_ANNOTATION ANNOTATION_ID="r" '
        'TIME_SLOT_REF1="zero" TIME_SLOT_REF2="ts2"><ANNOTATION_VALUE/></ALIGNABLE_ANNOTATION>'
        "</ANNOTATION></TIER>"
    )
    text = text.replace(
        "<TIME_ORDER>", '<TIME_ORDER><TIME_SLOT TIME_SLOT_ID="zero" TIME_VALUE="0"/>'
    )
    path.with_suffix(".eaf").write_text(text)
    assert_columns(summarize_scores(tmp_path, {}).by_scene, "present reviewed_share", [[1, 0]])
    path.with_suffix(".eaf").write_text(text.replace('TIER_ID="AU12 reviewed" />', review))
    summary = summarize_scores(tmp_path, {}, out=tmp_path / "out", no_figures=True)
    page = (tmp_path / "out/videos/a.html").read_text("utf-8")
    assert '["Coder: AU12", [[1.0, 2.0, "model"]]], ["Coder: AU12 reviewed", [[0.0, 2.0' in page
    assert_columns(summary.by_scene, "mean present reviewed_share", [[0.65, 0.75, 0.5]])
    assert "replaced the scores: AU12 (2.0 s)" in format_methods(summary)


def test_the_zeros_of_a_failed_openface_frame_are_no_scores(tmp_path):
    (tmp_path / "results").mkdir()
    lines = [
        f"{n + 1}, 0, {n / 10}, 0.9, {int(n < 8)}, {2 * (n < 8)}, {int(n < 4)}, 0.1"
        for n in range(10)
    ]
    header = "frame, face_id, timestamp, confidence, success, AU12_r, AU12_c, pose_Ry"
    (tmp_path / "results/p1.csv").write_text("\n".join([header, *lines]))
    summary = summarize_scores(tmp_path, {}, manifest="video,participant\nvideos/p1.avi,P1\n")
    expected = [[2, 0.5, 2, 0.8], [-np.degrees(0.1).round(3), NAN, NAN, 0.8]]
    assert_columns(summary.by_scene, "mean present intensity coverage", expected)
    assert "OpenFace 2.0: Facial behavior" in format_methods(summary)


def test_a_damaged_file_is_listed_and_the_others_are_summarised(tmp_path):
    write_result(tmp_path / "results", "b", make_rows([0.5])).write_text("frame\n")
    summary = summarize_scores(tmp_path, {"a": [0.5] * 10}, scenes="name,start,end\na,0,60\n")
    assert list(summary.failures) == ["b.mp4"]
    assert "no results" in set(summary.exclusions["reason"])
    assert "a.mp4 (by 59 s)" in summary.notices[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scenes": "name,start,end\na,0,1:30:00\n"}, "hours and minutes"),
        ({"scenes": "name,start,end\na,0,80000\n", "bin_seconds": 0.1}, "Raise --bin-seconds"),
        ({"manifest": "video,participant,face_id\na,P,left\na,Q,right\n"}, "both be face_id 0"),
        ({"manifest": "video,participant,face_id\na,P,3\n"}, "has no face_id 3"),
        ({"primary": "AU13"}, "Did you mean AU12"),
        ({"measure": "intensity"}, "Choose another --measure"),
    ],
)
def test_a_design_that_does_not_fit_the_results_is_refused(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        summarize_scores(tmp_path, {"a": [0.5] * 10}, **options)


def test_scores_of_different_models_are_not_pooled(tmp_path):
    write_result(tmp_path / "results", "b", make_rows([0.5] * 10), fingerprint="f2")
    with pytest.raises(InputError, match="leaves out AU12"):
        summarize_scores(tmp_path, {"a": [0.5] * 10})
