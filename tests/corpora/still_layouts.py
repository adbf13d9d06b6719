"""Small corpora of stills in their owners' layouts."""

import numpy as np

from tests.corpora.writing import create_parents, write_image, write_rows

USAGES = ["Training"] * 7 + ["PublicTest"] * 2 + ["PrivateTest"]
PIXELS = np.random.default_rng(0).integers(0, 256, (len(USAGES), 48, 48), np.uint8)
VOTE_HEADER = (
    "Usage,Image name,neutral,happiness,surprise,sadness,anger,disgust,fear,contempt,unknown,NF"
)
AFFECTNET_HEADER = (
    "subDirectory_filePath,face_x,face_y,face_width,face_height,facial_landmarks,"
    "expression,valence,arousal"
)


def build_fer2013_rows():
    texts = [" ".join(map(str, image.ravel())) for image in PIXELS]
    return [
        [row % 7, text, usage] for row, (text, usage) in enumerate(zip(texts, USAGES, strict=True))
    ]


def write_fer2013(root):
    write_rows(root / "fer2013.csv", [["emotion", "pixels", "Usage"], *build_fer2013_rows()])
    votes = [[0, 0, 0, 0, 10, 0, 0, 0, 0, 0] for _ in USAGES]
    votes[0] = [1, 4, 3, 1, 1, 0, 0, 0, 0, 0]  # happy has over half once lone votes are gone
    votes[1] = [5, 5, 0, 0, 0, 0, 0, 0, 0, 0]
    votes[2] = [0, 0, 0, 0, 0, 0, 0, 0, 0, 9]
    rows = [[usage, "", *row] for usage, row in zip(USAGES, votes, strict=True)]
    write_rows(root / "fer2013new.csv", [[VOTE_HEADER], *rows])


def write_fer2013_directories(root):
    write_image(root / "train/neutral/Training_1.jpg")
    write_image(root / "train/sad/Training_2.jpg")
    write_image(root / "test/happy/PublicTest_3.jpg")
    write_image(root / "test/happy/PrivateTest_4.jpg")


def write_affectnet(root):
    points = ";".join(str(number + 0.5) for number in range(136))
    training = [
        ["2/b.JPG", 20, 20, 150, 150, points, 6, -0.5, 0.25],
        ["1/a.png", "NULL", "NULL", -1, -1, "", 10, -2, -2],
        ["3/broken.jpg", 1, 1, 9, 9, points, 8, 0.125, 0],
    ]
    validation = [["4/c.tif", 8, 8, 96, 96, points, 1, 0.75, 0.5]]
    lists = root / "Manually_Annotated_file_lists"
    write_rows(lists / "training.csv", [[AFFECTNET_HEADER], *training])
    write_rows(lists / "validation.csv", validation)
    for row in training + validation:
        write_image(root / "Manually_Annotated_Images" / row[0])
    (root / "Manually_Annotated_Images/3/broken.jpg").write_bytes(b"")


def write_affectnet_arrays(root):
    stills = {"train_set": ("6", "-0.5", "0.25"), "val_set": (1, 0.75, -2)}
    for set_name, values in stills.items():
        write_image(root / set_name / "images/0.jpg")
        for kind, value in zip(("exp", "val", "aro", "lnd"), (*values, range(136)), strict=True):
            np.save(create_parents(root / set_name / f"annotations/0_{kind}.npy"), value)


def write_image_folder(root):
    for name in ("train/Happiness/a.png", "train/anger/b.JPG", "Test/happy/c.jpg", "val/3/d.png"):
        write_image(root / name)


STILLS = [
    ("fer2013", write_fer2013),
    ("fer2013", write_fer2013_directories),
    ("affectnet", write_affectnet),
    ("affectnet", write_affectnet_arrays),
    ("image_folder", write_image_folder),
]
