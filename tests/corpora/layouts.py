"""Small corpora in their owners' layouts, with the peculiarities of each.

A writer returns the further Kedro parameters that training on its corpus needs.
"""

from tests.corpora.writing import (
    EVEN_MILLISECONDS,
    FRAMES,
    create_parents,
    get_smile_labels,
    get_smile_span,
    write_image,
    write_rows,
    write_video,
)

FERA17_AUS = [1, 4, 6, 7, 10, 12, 14, 15, 17, 23]
BP4D_PLUS_AUS = [1, 2, 4, 5, 6, 7, *range(9, 21), 22, 23, 24, *range(27, 40)]
DISFA_AUS = [1, 2, 4, 5, 6, 9, 12, 15, 17, 20, 25, 26]
BP4D_SUBJECTS = ["F001", "F003", "F004", "F007", "M001", "M002"]
DISFA_SUBJECTS = ["SN001", "SN003", "SN004", "SN006", "SN010", "SN011"]
LAB_SUBJECTS = ["001", "002", "003", "004", "005", "Zoë"]
UNEVEN_MILLISECONDS = [30 * min(frame, 5) + 100 * max(frame - 5, 0) for frame in range(FRAMES)]


def build_code_row(aus, smiling, rest=0):
    """A row in which AU14 is the opposite of AU12, so that a wrong column shows."""
    return [{12: smiling, 14: 1 - smiling}.get(au, rest) for au in aus]


def write_fera17(root):
    set_names = {
        "TR": ("Train", ["F001", "F007", "F008", "M001"]),
        "VA": ("Valid", ["F007", "rM003"]),
    }
    for set_name, (directory, subjects) in set_names.items():
        for subject in subjects:
            name = f"FERA17_{set_name}_{subject}_T1"
            rows = [
                [731 + row, *build_code_row(FERA17_AUS, s)]
                for row, s in enumerate(get_smile_labels(name))
            ]
            if set_name == "VA":
                rows[2][4] = 9
            write_rows(root / f"{directory}_Occ/{name}.csv", [[0, *FERA17_AUS], *rows])
            for view in (1, 6):
                write_video(
                    root / f"FERA17_{directory}_MV/{name}_{view}.mp4", get_smile_labels(name)
                )
    strengths = list(enumerate(3 * get_smile_labels("FERA17_TR_F001_T1")))
    write_rows(root / "Int/FERA17_TR_F001_T1_AU12_Int.csv", strengths)
    write_rows(root / "Int/FERA17_TR_F001_T1_AU06_Int.csv", strengths[:-1])
    return []


def write_bp4d(root):
    for index, subject in enumerate(BP4D_SUBJECTS):
        name = f"{subject}_T1"
        smiles = dict(enumerate(get_smile_labels(name), start=1))
        rows = [[n, *build_code_row(range(1, 40), s), 0] for n, s in smiles.items() if 3 <= n <= 14]
        for row in rows:
            row[3] = 9
        rows[0][1] = 9
        rows[-1][-1] = int(subject == "F004")
        write_rows(root / f"AUCoding/AUCoding/{name}.csv", [[*range(40), 99], *rows])
        strengths = [[row[0], 9 if row[0] == 3 else 4 * row[12]] for row in rows]
        write_rows(root / f"AU-Intensity-Codes3.0/AU12/{name}_x.csv", strengths)
        if subject == "M002":
            write_video(root / "2M02_T1.avi", get_smile_labels(name))
            continue
        for number, smiling in ({0: 1} | smiles).items():
            if (subject, number) != ("F003", 7):
                file = f"{number:0{2 + index % 3}d}.jpg"
                write_image(root / "BP4D-training" / subject / "T1" / file, smiling)
    return []


def write_bp4d_plus(root):
    for subject in BP4D_SUBJECTS:
        name = f"{subject}_T6"
        rows = [
            [n, *build_code_row(BP4D_PLUS_AUS, s)]
            for n, s in enumerate(get_smile_labels(name), start=1)
        ][2:]
        rows[0][1] = 7
        # The header's text is unknown, so here it is as misleading as it could be.
        write_rows(root / f"AUCoding/AU_OCC/{name}.csv", [range(35), *rows])
        write_rows(root / f"AUCoding/AU_INT/AU12/{name}_AU12.csv", [[r[0], r[10]] for r in rows])
        for number, smiling in enumerate(get_smile_labels(name), start=1):
            write_image(root / f"2D+3D/{subject}/T6/{number:04d}.jpg", smiling)
    create_parents(root / "2D+3D/F082.zip").touch()
    return []


def write_disfa(root):
    for subject in DISFA_SUBJECTS:
        smiles = get_smile_labels(subject)
        write_video(root / f"Videos_LeftCamera/LeftVideo{subject}_comp.avi", smiles)
        write_video(root / f"Video_RightCamera/RightVideo{subject}_Comp.avi", smiles)
        for au in DISFA_AUS:
            strengths = 1 + smiles if au == 12 else [5 * (au == 2)] * FRAMES
            rows = list(enumerate(strengths, start=1))[: -1 if subject == "SN010" else None]
            if (subject, au) != ("SN003", 4):
                write_rows(root / f"ActionUnit_Labels/{subject}/{subject}_au{au}.txt", rows)
    return []


def write_disfa_plus(root):
    for subject in ["SN001", "SN003", "SN007", "SN009", "SN013", "SN025"]:
        trial = f"{subject}/A1_AU1_TrailNo_1"
        names = {
            f"{frame:03d}.jpg": smiling for frame, smiling in enumerate(get_smile_labels(trial))
        }
        for au in DISFA_AUS[:-1]:
            rows = [[name, 3 * smiling * (au == 12)] for name, smiling in names.items()]
            rows = [["# frame and intensity"], [], *rows[::-1], ["# end"]]
            write_rows(root / f"Labels/{trial}/AU{au}.txt", rows, "\t" if au == 1 else "   ")
        for name, smiling in names.items():
            if name != "002.jpg":
                write_image(root / "Images" / trial / name, smiling)
    return []


def write_ck_plus(root):
    for index in range(11):
        subject = f"S{5 + index:03d}"
        for sequence, actions in (("001", [(6, 3), (12, 0)]), ("002", [(4, 2)])):
            directory, stem = f"{subject}/{sequence}", f"{subject}_{sequence}_"
            for number in range(1, 13):
                image = root / f"cohn-kanade-images/{directory}/{stem}{number:08d}.png"
                write_image(image, sequence == "001" and number > 8, grey=index % 2)
            rows = [["", f"{au:.7e}", f"{level:.7e}"] for au, level in actions]
            peak = f"{stem}00000012"
            mistyped = peak if index else peak.replace("S005", "S0005")
            write_rows(root / f"FACS/{directory}/{mistyped}_facs.txt", [*rows, []], "   ")
            write_rows(root / f"Landmarks/{directory}/{peak}_landmarks.txt", [[1.5, 2]] * 68, " ")
            emotion = create_parents(root / f"Emotion/{directory}/{peak}_emotion.txt")
            if sequence == "001":
                emotion.write_text("   5.0000000e+00\n")
    return []


def write_amfed(root):
    for index in range(6):
        name = f"viewer-{index}"
        write_video(root / f"Videos - FLV/{name}.flv", get_smile_labels(name), UNEVEN_MILLISECONDS)
        onset, offset = (UNEVEN_MILLISECONDS[frame] / 1000 for frame in get_smile_span(name))
        rows = [
            ["Time", "Smile", "Trackerfail", "Unilateral_LAU12", "Forward", "Au17"],
            [0, 0, 100, 0, 0, 0],
            [0.02, 33.333, 0, 0, 0, 0],
            [onset, 66.667, 0, 0, 0, 50],
            [offset - 0.01, 0, 0, 0, 100, 0],
            [30, 100, 0, 0, 0, 0],
        ]
        write_rows(root / f"AU Labels/{name}-label.csv", rows if index else [r[:-1] for r in rows])
    return ["corpus.smile_as_au12=true"]


def write_affwild2(root):
    aus = [1, 2, 4, 6, 7, 10, 12, 15, 23, 24, 25, 26]
    set_names = {"Train": ["1-30", "2-30", "3-30", "4-30"], "Validation": ["5_left", "5_right"]}
    for set_name, names in set_names.items():
        for name in names:
            rows = [build_code_row(aus, smiling) for smiling in get_smile_labels(name)]
            rows[1] = [-1] * len(aus)
            header = [f" AU{au}" for au in aus]
            write_rows(root / f"AU_Detection_Challenge/{set_name}_Set/{name}.txt", [header, *rows])
            write_rows(root / f"EXPR_Recognition_Challenge/{set_name}_Set/{name}.txt", [["A", "B"]])
            crops = "cropped_aligned_new_50_vids" if name == "4-30" else "cropped_aligned"
            for number, smiling in enumerate(get_smile_labels(name), start=1):
                if number != 3:
                    write_image(root / crops / name / f"{number:05d}.jpg", smiling)
    return []


def write_lab_videos(root):
    for subject in LAB_SUBJECTS:
        write_video(root / f"vidéos/{subject}.mp4", get_smile_labels(subject))


def write_table(root):
    write_lab_videos(root)
    rows = [
        [f"vidéos/{subject}.mp4", subject, frame, smiling, 9 if frame == 3 else 0]
        for subject in LAB_SUBJECTS
        for frame, smiling in enumerate(get_smile_labels(subject))
    ]
    write_rows(root / "labels.csv", [["video", "subject", "frame", "AU12", "au_4"], *rows])
    return []


def write_eaf(path, tiers, video, participant="", origin=0, attributes=None):
    """`tiers` gives each tier's (begin, end, value) in milliseconds; a time may be None.

    `attributes` gives some tiers further XML attributes.
    """
    slots, body = [], ""
    for tier, marks in tiers.items():
        extra = (attributes or {}).get(tier, "")
        body += f'<TIER TIER_ID="{tier}" PARTICIPANT="{participant}" {extra}>'
        for begin, end, value in marks:
            slots += [begin, end]
            body += (
                f'<ANNOTATION><ALIGNABLE_ANNOTATION ANNOTATION_ID="a{len(slots) // 2}" '
                f'TIME_SLOT_REF1="ts{len(slots) - 1}" TIME_SLOT_REF2="ts{len(slots)}">'
                f"<ANNOTATION_VALUE>{value}</ANNOTATION_VALUE></ALIGNABLE_ANNOTATION></ANNOTATION>"
            )
        body += "</TIER>"
    values = ["" if time is None else f'TIME_VALUE="{time}"' for time in slots]
    order = "".join(f'<TIME_SLOT TIME_SLOT_ID="ts{n}" {v}/>' for n, v in enumerate(values, 1))
    create_parents(path).write_text(
        '<ANNOTATION_DOCUMENT><HEADER TIME_UNITS="milliseconds">'
        f'<MEDIA_DESCRIPTOR MEDIA_URL="file:///C:/elsewhere/{video}" TIME_ORIGIN="{origin}"/>'
        f"</HEADER><TIME_ORDER>{order}</TIME_ORDER>{body}</ANNOTATION_DOCUMENT>",
        encoding="utf-8",
    )


def write_elan(root):
    write_lab_videos(root)
    for index, subject in enumerate(LAB_SUBJECTS):
        onset, offset = (EVEN_MILLISECONDS[frame] - 40 for frame in get_smile_span(subject))
        tiers = {"AU12": [(onset, offset, "C")], "AU4": [], "coded": [(0, 520, "")], "talk": []}
        write_eaf(root / f"coding{index}.eaf", tiers, f"{subject}.mp4", subject, origin=40)
    return []


def write_openface(root):
    write_lab_videos(root)
    header = [
        "frame",
        "face_id",
        "timestamp",
        "success",
        "x_0",
        "X_0",
        "AU12_r",
        "AU12_c",
        "AU28_c",
    ]
    for index, subject in enumerate(LAB_SUBJECTS):
        rows = [
            [n, 0, 0, 1, 1, 1, 2.5 * s, float(s), 0.0]
            for n, s in enumerate(get_smile_labels(subject), 1)
        ]
        rows[5] = [6, 0, 0, 0, 0, 0, 0.0, 0.0, 0.0]
        rows.append([1, 1, 0, 1, 1, 1, 3.0, 1.0, 0.0])
        write_rows(root / f"processed/{subject}.csv", [header, *rows], ", " if index % 2 else ",")
    write_rows(
        root / "subjects.csv", [["video", "subject"], *zip(*[LAB_SUBJECTS] * 2, strict=True)]
    )
    return []


def write_combined(root):
    """DISFA in `root` itself, and beside it BP4D to train on and DISFA+ to test on."""
    write_disfa(root)
    write_bp4d(bp4d := root.with_name(f"{root.name}-bp4d"))
    write_disfa_plus(posed := root.with_name(f"{root.name}-posed"))
    return [
        "corpus.format=disfa",
        f"corpus.train_also.bp4d.root={bp4d}",
        f"corpus.test_on.disfa_plus.root={posed}",
    ]


TRAINABLE = {
    "fera17": write_fera17,
    "bp4d": write_bp4d,
    "bp4d_plus": write_bp4d_plus,
    "disfa": write_disfa,
    "disfa_plus": write_disfa_plus,
    "ck_plus": write_ck_plus,
    "amfed": write_amfed,
    "affwild2": write_affwild2,
    "table": write_table,
    "elan": write_elan,
    "openface": write_openface,
    "combined": write_combined,
}
