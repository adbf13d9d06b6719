import shutil

import cv2
import pytest
from click.testing import CliRunner

from fera_pipeline.cli.main import main
from fera_pipeline.corpora.contact_sheet import (
    BAR_HEIGHT,
    COLUMN_COUNT,
    STATES,
    TILE_SIZE,
    TITLE_HEIGHT,
)
from tests.corpora import layouts, still_layouts
from tests.corpora.writing import create_parents, shows_smile, write_rows, write_video


@pytest.fixture
def root(tmp_path):
    return tmp_path / "corpus"


def run_check(root, *options):
    arguments = ["check", str(root), "--face", "none", "--sheet", str(root.parent / "sheet.png")]
    return CliRunner().invoke(main, [*arguments, *options], catch_exceptions=False)


def count_mislabelled_tiles(root):
    """How many crops of the sheet's first row show something else than their bar says."""
    row = cv2.imread(str(root.parent / "sheet.png"))[2 * TITLE_HEIGHT :][
        : TILE_SIZE + BAR_HEIGHT, :, ::-1
    ]
    tiles = [row[:, index * TILE_SIZE :][:, :TILE_SIZE] for index in range(COLUMN_COUNT)]
    shown = [shows_smile(cv2.resize(tile[:TILE_SIZE], (64, 64))) for tile in tiles]
    assert set(shown) == {0, 1}
    return sum(tuple(tile[-1, -3]) != STATES[s][1] for tile, s in zip(tiles, shown, strict=True))


def test_a_valid_corpus_passes_and_a_frame_offset_shows_on_the_sheet(root):
    layouts.write_table(root)
    result = run_check(root, "--aus", "12 4")
    assert result.exit_code == 0
    assert "Format table" in result.stdout
    assert "AU04: never occurs" in result.stdout
    assert count_mislabelled_tiles(root) == 0
    header, *rows = [line.split(",") for line in (root / "labels.csv").read_text("utf-8").split()]
    write_rows(root / "labels.csv", [header, *([*r[:2], int(r[2]) + 1, *r[3:]] for r in rows)])
    assert "corpus.first_frame" in run_check(root).stdout
    assert count_mislabelled_tiles(root) > 0
    assert run_check(root, "--params", "corpus.first_frame=1").exit_code == 0
    assert count_mislabelled_tiles(root) == 0


def test_each_kind_of_fault_is_found(root):
    for name, frames in {"good": 4, "short": 2, "long": 6, "spare": 1}.items():
        write_video(root / f"{name}.mp4", [0] * frames)
    shutil.copy(root / "good.mp4", root / "copy.mp4")
    (root / "empty.mp4").touch()
    clips = ["good,A,train", "copy,B,test", "short,A,test", "long,C,", "empty,D,", "lost,E,"]
    rows = [[clip, frame, code] for clip in clips for frame, code in enumerate([0, 1, 1, 7])]
    write_rows(root / "labels.csv", [["video,subject,split,frame,AU12"], *rows])
    result = run_check(root)
    assert result.exit_code == 1
    for finding in (
        "unknown code '7'",
        "spare.mp4: no labels",
        "Missing or unreadable media: 2",
        "short: 2 frames are decoded, but the labels are for 4",
        "copy: has the same pixels as good",
        "A: is in test and train",
        "long: not coded, so not scored. (frames: 2)",
    ):
        assert finding in result.stdout


@pytest.mark.parametrize("name", ["bp4d", "ck_plus", "amfed"])
def test_other_kinds_of_clip_get_a_sheet(root, name):
    layouts.TRAINABLE[name](root)
    result = run_check(root)
    assert f"Format {name}." in result.stdout
    assert "Contact sheet:" in result.stdout


def test_an_unreadable_still_is_named(root):
    still_layouts.write_affectnet(root)
    assert "broken.jpg: cannot be decoded" in run_check(root).stdout


@pytest.mark.parametrize(
    ("name", "missing", "message"),
    [
        ("disfa", "ActionUnit_Labels", "nearest format is disfa, but there are no labels such as"),
        ("bp4d", "AU*", "nearest format is bp4d, but"),
        ("ck_plus", "cohn-kanade-images", "This is ck_plus, but files such as cohn-kanade-images"),
    ],
)
def test_what_is_missing_from_the_nearest_format_is_named(root, name, missing, message):
    layouts.TRAINABLE[name](root)
    for directory in root.glob(missing):
        shutil.rmtree(directory)
    result = run_check(root)
    assert result.exit_code == 1
    assert message in result.output


def test_unread_input_is_not_reported_as_fault_free(root):
    write_video(root / "a.mp4", [0, 1])
    for heading, exit_code in (("mood", 0), ("P1_AU15", 1)):
        rows = [[f"subject,frame,AU12,{heading}"], ["P1,0,0,0"], ["P1,1,1,1"]]
        write_rows(root / "a.csv", rows)
        result = run_check(root)
        assert result.exit_code == exit_code
        assert f"column '{heading}' is not read" in result.stdout
        assert "No faults" not in result.stdout


def test_a_main_face_that_the_clip_lacks_is_a_fault(root, sample):
    shutil.copy(min(sample.rglob("*.mp4")), create_parents(root / "a.mp4"))
    write_rows(root / "a.csv", [["subject,frame,AU12"], ["P1,0,0"], ["P1,1,1"]])
    result = run_check(root, "--face", "viola_jones", "--params", "corpus.main_face=3")
    assert result.exit_code == 1
    assert "Main face in doubt: 1" in result.stdout


def test_only_a_sheet_written_by_check_is_replaced(root):
    layouts.write_table(root)
    run_check(root)
    assert "Contact sheet:" in run_check(root).stdout
    cv2.imwrite(root.parent / "sheet.png", cv2.imread(root.parent / "sheet.png")[:8])
    photograph = (root.parent / "sheet.png").read_bytes()
    assert "No contact sheet" in run_check(root).stdout
    assert (root.parent / "sheet.png").read_bytes() == photograph
