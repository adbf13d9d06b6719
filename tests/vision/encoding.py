"""Writers of the odd media files that the decoder's tests read."""

import struct
from fractions import Fraction

import av
import numpy as np

TS_PACKET_SIZE = 188


def add_track(container, images, codec="libx264", rate=25, options=(), **attributes):
    """Adds a stream for `images`, and sets `attributes` on its codec context."""
    quiet = {"x265-params": "log-level=0:pools=none"} if codec == "libx265" else {}
    stream = container.add_stream(codec, rate, quiet | dict(options))
    stream.cctx.height, stream.cctx.width = images[0].shape[:2]
    stream.cctx.thread_count = 1
    for name, value in attributes.items():
        setattr(stream.cctx, name, value)
    return stream


def mux_images(stream, images, start_index=0, pixel_format="bgr24"):
    for index, image in enumerate(images, start_index):
        frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), pixel_format)
        if stream.cctx.colorspace == 9:  # BT.2020
            frame = frame.reformat(format=stream.cctx.pix_fmt, dst_colorspace="bt2020")
        frame.pts, frame.time_base = index, 1 / Fraction(str(stream.cctx.framerate))
        stream.container.mux(stream.encode(frame))
    stream.container.mux(stream.encode())


def encode_video(path, images, *args, start_index=0, muxer=(), pixel_format="bgr24", **kwargs):
    """Other arguments are those of `add_track`."""
    with av.open(str(path), "w", container_options=dict(muxer)) as container:
        mux_images(add_track(container, images, *args, **kwargs), images, start_index, pixel_format)
    return path


def mux_silence(stream, sample_count):
    frame = av.AudioFrame.from_ndarray(np.zeros((1, sample_count), np.int16), "s16", "mono")
    frame.sample_rate, frame.pts = stream.cctx.sample_rate, 0
    stream.container.mux(stream.encode(frame))


def list_packet_ranges(path):
    """The (start, stop) bytes of each video packet, in file order."""
    with av.open(str(path)) as container:
        packets = container.demux(video=0)
        return [(packet.pos, packet.pos + packet.size) for packet in packets if packet.size]


def overwrite_bytes(path, start, replacement):
    data = path.read_bytes()
    path.write_bytes(data[:start] + replacement + data[start + len(replacement) :])


def pack_box(kind, *parts):
    payload = b"".join(parts)
    return struct.pack(">I4s", len(payload) + 8, kind) + payload


def write_tiled_heic(path, image, tile_size, transforms=()):
    """A grid of HEVC tiles, as phones save. `transforms` are boxes such as `irot`."""
    height, width = image.shape[:2]
    padded = np.pad(image, [(0, -height % tile_size), (0, -width % tile_size), (0, 0)])
    rows = np.vsplit(padded, len(padded) // tile_size)
    tiles = [tile for row in rows for tile in np.hsplit(row, row.shape[1] // tile_size)]
    options = {"x265-params": "log-level=0:pools=none:keyint=1:qp=4:info=0"}
    video = encode_video(path.with_suffix(".mp4"), tiles, "libx265", options=options)
    with av.open(str(video)) as container:
        configuration = container.streams.video[0].cctx.extradata
        items = [bytes(packet) for packet in container.demux() if packet.size]
    video.unlink()
    grid = struct.pack(">2xBBHH", len(rows) - 1, len(tiles) // len(rows) - 1, width, height)
    items, tile_ids = [grid, *items], range(2, len(tiles) + 2)
    properties = [
        pack_box(b"hvcC", configuration),
        pack_box(b"ispe", struct.pack(">4xII", tile_size, tile_size)),
        pack_box(b"ispe", struct.pack(">4xII", width, height)),
        *transforms,
    ]
    associations = [
        struct.pack(">4xIHB", len(items), 1, len(properties) - 2),
        bytes(range(3, len(properties) + 1)),
        *(struct.pack(">H3B", item_id, 2, 0x81, 2) for item_id in tile_ids),
    ]
    infos = [
        pack_box(b"infe", struct.pack(">B3xH2x4sx", 2, item_id, kind))
        for item_id, kind in enumerate([b"grid", *[b"hvc1"] * len(tiles)], 1)
    ]

    def pack_header(data_start):
        starts = data_start + np.cumsum([0, *map(len, items)])
        locations = [
            struct.pack(">H2xHII", index + 1, 1, starts[index], len(item))
            for index, item in enumerate(items)
        ]
        references = struct.pack(f">{len(tiles) + 2}H", 1, len(tiles), *tile_ids)
        return pack_box(b"ftyp", b"heic\0\0\0\0mif1heic") + pack_box(
            b"meta",
            bytes(4),
            pack_box(b"hdlr", struct.pack("8x4s13x", b"pict")),
            pack_box(b"pitm", struct.pack(">4xH", 1)),
            pack_box(b"iloc", struct.pack(">4xBxH", 0x44, len(items)), *locations),
            pack_box(b"iinf", struct.pack(">4xH", len(items)), *infos),
            pack_box(b"iref", bytes(4), pack_box(b"dimg", references)),
            pack_box(b"iprp", pack_box(b"ipco", *properties), pack_box(b"ipma", *associations)),
        )

    path.write_bytes(pack_header(len(pack_header(0)) + 8) + pack_box(b"mdat", *items))
    return path
