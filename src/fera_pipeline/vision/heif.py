"""HEIC and AVIF stills. FFmpeg decodes their tiles, but PyAV does not tell how they fit together.

So the layout is read here, from the `meta` box (ISO/IEC 23008-12).
"""

import struct
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path

import numpy as np

from fera_pipeline.core.errors import MediaError
from fera_pipeline.vision.colour import ColourConverter
from fera_pipeline.vision.container import open_container
from fera_pipeline.vision.decode_report import DecodeReport

MAX_IMAGE_PIXELS = 16384**2

type Box = tuple[bytes, bytes]
"""A box's type and its payload."""


class _FieldReader(BytesIO):
    """The big-endian fields of a box that starts with a version and flags."""

    def __init__(self, payload: bytes) -> None:
        super().__init__(payload)
        self.version, self.flags = self.read_integer(1), self.read_integer(3)

    def read_integer(self, byte_count: int) -> int:
        if len(field := self.read(byte_count)) < byte_count:
            raise ValueError(f"the box ends within a field of {byte_count} bytes")
        return int.from_bytes(field)


def count_heif_frames(path: Path) -> int:
    """More than 1 for an animation."""
    with open_container(path) as container:
        return max((stream.frames for stream in container.streams.video), default=0)


def read_heif(path: Path, data: bytes, report: DecodeReport) -> np.ndarray | None:
    """The primary image, (height, width, 3) uint8 BGR and upright, or None if it is damaged."""
    try:
        meta = dict(_split_boxes(dict(_split_boxes(data))[b"meta"][4:]))
        primary = _FieldReader(meta[b"pitm"])
        item_id = primary.read_integer(4 if primary.version else 2)
        properties = _list_properties(meta[b"iprp"], item_id)
        width, height = struct.unpack(">4xII", dict(properties)[b"ispe"])
        if width * height > MAX_IMAGE_PIXELS:
            raise MediaError(f"{path}: the image exceeds 16384 x 16384. Scale it down.")
        tiles = _decode_items(path, _list_tile_ids(meta, item_id), report)
        # Tiles are equal in size and in row-major order, and the last row and column overhang.
        column_count = -(-width // tiles[0].shape[1])
        rows = [tiles[start : start + column_count] for start in range(0, len(tiles), column_count)]
        image = np.vstack([np.hstack(row) for row in rows])[:height, :width]
        for box in properties:
            image = _apply_transform(image, *box)
    except KeyError, IndexError, ValueError, ZeroDivisionError, struct.error:
        return None
    return np.ascontiguousarray(image) if image.size else None


def _split_boxes(data: bytes) -> Iterator[Box]:
    start = 0
    while start + 8 <= len(data):
        size, kind = struct.unpack_from(">I4s", data, start)
        header_size = 16 if size == 1 else 8
        if size == 1:
            (size,) = struct.unpack_from(">Q", data, start + 8)
        stop = start + size if size else len(data)
        yield kind, data[start + header_size : stop]
        start = stop


def _list_properties(iprp: bytes, item_id: int) -> list[Box]:
    """An item's properties, in the order in which they apply."""
    boxes = list(_split_boxes(iprp))
    properties = list(_split_boxes(dict(boxes)[b"ipco"]))
    for fields in (_FieldReader(payload) for kind, payload in boxes if kind == b"ipma"):
        index_size, index_mask = (2, 0x7FFF) if fields.flags & 1 else (1, 0x7F)
        for _ in range(fields.read_integer(4)):
            entry_id = fields.read_integer(4 if fields.version else 2)
            count = fields.read_integer(1)
            indexes = [fields.read_integer(index_size) & index_mask for _ in range(count)]
            if entry_id == item_id:
                return [properties[index - 1] for index in indexes if index]
    return []


def _list_tile_ids(meta: dict[bytes, bytes], item_id: int) -> list[int]:
    """The items that a grid is made of, or else the item itself."""
    references = meta.get(b"iref", bytes(4))
    code = "I" if references[0] else "H"
    for kind, payload in _split_boxes(references[4:]):
        source_id, count = struct.unpack_from(f">{code}H", payload)
        if kind == b"dimg" and source_id == item_id:
            return list(struct.unpack_from(f">{code}H{count}{code}", payload)[2:])
    return [item_id]


def _decode_items(path: Path, item_ids: list[int], report: DecodeReport) -> list[np.ndarray]:
    converter, images = ColourConverter(path, report), {}
    with open_container(path) as container:
        streams = tuple(stream for stream in container.streams.video if stream.id in item_ids)
        for stream in streams:
            if stream.cctx is None:
                raise MediaError(f"{path}: unknown codec. Convert the image to JPEG or PNG.")
            stream.cctx.thread_count = 1
        for packet in container.demux(streams):
            for frame in packet.decode():
                if packet.stream and not frame.is_corrupt and not packet.is_corrupt:
                    images[packet.stream.id] = converter.convert_frame(frame).to_ndarray()
    return [images[item_id] for item_id in item_ids]


def _apply_transform(image: np.ndarray, kind: bytes, payload: bytes) -> np.ndarray:
    if kind == b"irot":
        return np.rot90(image, payload[0] & 3)
    if kind == b"imir":
        return np.flip(image, payload[0] & 1)
    if kind == b"clap":  # four fractions: the size, and the centre's offset from the image's
        fields = struct.unpack(">4IiIiI", payload)
        width, height, x, y = (fields[index] / fields[index + 1] for index in range(0, 8, 2))
        left = max(int(x + (image.shape[1] - width) / 2), 0)
        top = max(int(y + (image.shape[0] - height) / 2), 0)
        return image[top : top + round(height), left : left + round(width)]
    return image
