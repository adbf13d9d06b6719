"""The steps of `export.json` by which another program gets the scores of `fera analyze`."""

import math

from fera_pipeline.core.pretrained import YUNET_FILE
from fera_pipeline.models.outputs import Outputs
from fera_pipeline.models.signature import GUIDE_INPUTS, Signature
from fera_pipeline.vision import smoothing, yunet
from fera_pipeline.vision.detectors import YuNet

_YUNET_STEPS = (
    "A box is a square with a centre (x, y) and a side in pixels, and a clockwise roll. To sample "
    "it at n x n, pixel (i, j) takes the bilinear value at (x, y) + side / n * R * (i - (n - 1) / "
    "2, j - (n - 1) / 2), where R = [[cos roll, -sin roll], [sin roll, cos roll]] and pixel "
    "centres are whole numbers. What lies outside the frame is black.",
    f"Detect with YuNet ({YUNET_FILE}) on BGR pixels, at a confidence of {yunet.MIN_CONFIDENCE}. "
    "Map each detection to the frame, and make it a box: its roll is that of the line between the "
    "eyes, its side is 1.25 times the root of the detection's area, and its centre is the eyes' "
    "midpoint + side * R * (0, 0.15).",
    f"To refine a box, multiply its side by {YuNet.REGION_SCALE}, sample that at "
    f"{YuNet.REGION_SIZE} x {YuNet.REGION_SIZE}, detect in the sample, and take the nearest box.",
    "In a still, and in the first frame of a face, detect in the frame resized by area to at most "
    "320 pixels (for faces not found there, 640 and then 1280), and refine each box once. "
    f"If its confidence is under {YuNet.UPRIGHT_CONFIDENCE}, also refine it at rolls of -90, 90 "
    "and 180 degrees, and take the best of those if it reaches that confidence and gains over "
    f"{YuNet.TURNED_MARGIN}.",
    "In each later frame, refine the previous frame's unsmoothed box after rounding it: its side "
    f"to a power of 2^(1/{smoothing.SIZE_STEPS_PER_OCTAVE}), x and y to multiples of that side / "
    f"{smoothing.POSITION_STEPS_PER_SIDE}, and its roll r as r0 + {smoothing.ROLL_GAIN} * (r - r0) "
    f"to a multiple of {math.degrees(smoothing.ROLL_STEP):.0f} degrees, where r0 is the previous "
    "rounded roll, or at first r.",
    "From a face's second frame on, smooth the box: take the mean of its boxes so far, but for the "
    "first, with the weights max(w - age, 0) in seconds, "
    f"where w is {smoothing.POSITION_WINDOW_SECONDS} for x and y, "
    f"{smoothing.SIZE_WINDOW_SECONDS} for the side and "
    f"{smoothing.ROLL_WINDOW_SECONDS} for the roll.",
)
_TIGHT_STEP = "Move the centre by side * R * (0, -0.05), and then multiply the side by 0.9."
_FLOW_STEP = (
    "The flow image is that of fera_pipeline.vision.flow, from the crop one frame earlier. As "
    "`stacked` it lies below the crop, and as `channels` it follows the crop's three."
)
_GUIDE_STEP = "Instead of the crop, pass its guide image, as fera_pipeline.vision.masks makes it."


def list_preprocessing_steps(signature: Signature) -> list[str]:
    size = signature.face.size
    method = signature.face.method or "yunet"
    if method == "yunet":
        steps = [*_YUNET_STEPS, *[_TIGHT_STEP] * (signature.face.framing == "tight")]
        steps.append(
            f"Let k be side / {size}, rounded and clipped to 1..8. Sample the box at {size}k x "
            f"{size}k, and resize that by area to {size} x {size}."
        )
    elif method == "none":
        steps = [f"Resize the whole frame by area to {size} x {size}."]
    else:
        steps = [f"Crop the face to {size} x {size} by the method `{method}` of fera_pipeline."]
    steps.append(
        "Pass RGB values from 0 to 255; the graph normalises them. In Python, "
        "fera_pipeline.vision.cropping.crop_faces(Video(path), FaceSettings(**design['face']), "
        f"'{method}') yields these crops."
    )
    return (
        steps
        + [_FLOW_STEP] * signature.uses_flow
        + [_GUIDE_STEP] * (signature.inputs[0] in GUIDE_INPUTS)
    )


def describe_sequence(signature: Signature, outputs: Outputs, window_length: int | None) -> str:
    """Describe how frames form a call. `window_length` is None if the graph takes any number."""
    text = "Each frame is scored alone."
    if signature.is_temporal:
        text = (
            "Pass one face's consecutive frames, and start anew where the face is lost or time "
            "jumps. If the video's rate is over 1% from frame_rate, pass the frame nearest to each "
            "multiple of 1 / frame_rate from the first, and give each frame the scores of the "
            "multiple nearest to it."
        )
        if window_length:
            padding = "black images" if signature.pads_with_black else "copies of that end"
            text += (
                " A call scores the frame that has frames_before before it and frames_after after "
                f"it. Extend each end of the sequence with {padding}."
            )
        else:
            text += (
                " Every frame gets a row, since the graph repeats the first and the last. When "
                "passing a sequence in parts, add context_before and context_after frames to each "
                "part, and drop their rows."
            )
    if outputs.per_person_baseline:
        text += " Pass the face's whole recording in one call, which takes out its mean."
    return text
