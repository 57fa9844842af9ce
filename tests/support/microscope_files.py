"""Minimal writers of the formats that microscopes produce, for generated test data."""

import json
import struct
import subprocess

import imageio_ffmpeg
import numpy as np
import pytest
import tifffile

ND2_MAGIC = 0x0ABECEDA
ND2_CHUNK_MAP_END = b"ND2 CHUNK MAP SIGNATURE 0000001!"


def _encode_nd2_value(name, value):
    """Encode a value in Nikon's "lite variant" format. A dictionary is a nested level."""
    encoded_name = f"{name}\0".encode("utf-16-le")
    if isinstance(value, dict):
        body = b"".join(_encode_nd2_value(*item) for item in value.items())
        size = struct.pack("<IQ", len(value), 2 + len(encoded_name) + 12 + len(body))
        type_code, payload = 11, size + body + bytes(8 * len(value))
    elif isinstance(value, str):
        type_code, payload = 8, f"{value}\0".encode("utf-16-le")
    else:
        type_code, layout = {bool: (1, "?"), int: (2, "<i"), float: (6, "<d")}[type(value)]
        payload = struct.pack(layout, value)
    return bytes([type_code, len(name) + 1]) + encoded_name + payload


def write_nd2(path, pixels, position_names, channel_names, image_count=None, seconds=90.0):
    """Write (p, t, c, z, y, x) pixels of 2 x 0.5 x 0.5 um, planned at intervals of 90 s.

    Args:
        image_count: The number of (c, y, x) images to store. Default: all.
        seconds: The interval between the timestamps.
    """
    position_count, frame_count, channel_count, depth, height, width = pixels.shape
    images = pixels.transpose(1, 0, 3, 4, 5, 2).reshape(-1, height, width, channel_count)
    points = {f"p{index}": {"dPosName": name} for index, name in enumerate(position_names)}
    experiment = {}
    for loop_type, parameters in (
        (4, {"uiCount": depth, "dZStep": 2.0}),
        (2, {"Points": points}),
        (1, {"uiCount": frame_count, "dStart": 0.0, "dPeriod": 90e3, "dDuration": 0.0}),
    ):
        experiment = {"eType": loop_type, "uLoopPars": parameters} | (
            {"ppNextLevelEx": {"i0": experiment}} if experiment else {}
        )
    spectra = {"m_ExcitationSpectrum": {"uiCount": 0}, "m_EmissionSpectrum": {"uiCount": 0}}
    planes = {
        f"a{index}": {"sDescription": name, "pFluorescentProbe": spectra}
        for index, name in enumerate(channel_names)
    }
    attributes = {
        **dict.fromkeys(("uiBpcInMemory", "uiBpcSignificant"), 16),
        **{"uiComp": channel_count, "uiHeight": height, "uiWidth": width},
        **{"uiWidthBytes": 2 * width * channel_count, "uiSequenceCount": len(images)},
    }
    picture = {
        **{"bCalibrated": True, "dCalibration": 0.5},
        "sPicturePlanes": {"uiCount": channel_count, "sPlaneNew": planes},
    }
    times = np.repeat(np.arange(frame_count) * seconds * 1e3, position_count * depth)
    chunks = {
        b"ImageAttributesLV!": _encode_nd2_value("SLxImageAttributes", attributes),
        b"ImageMetadataLV!": _encode_nd2_value("SLxExperiment", experiment),
        b"ImageMetadataSeqLV|0!": _encode_nd2_value("SLxPictureMetadata", picture),
        b"CustomData|AcqTimesCache!": times.tobytes(),
    }
    for index, image in enumerate(images[:image_count]):
        chunks[b"ImageDataSeq|%d!" % index] = bytes(8) + image.astype("<u2").tobytes()

    def encode_chunk(name, data, name_size=4072):
        header = struct.pack("<IIQ", ND2_MAGIC, name_size, len(data))
        return header + name.ljust(name_size, b"\0") + data

    content = encode_chunk(b"ND2 FILE SIGNATURE CHUNK NAME01!", b"Ver3.0".ljust(64, b"\0"), 32)
    content, chunk_map = bytearray(content), b""
    for name, data in chunks.items():
        chunk_map += name + struct.pack("<QQ", len(content), len(data))
        content += encode_chunk(name, data)
    chunk_map += ND2_CHUNK_MAP_END + struct.pack("<Q", len(content))
    path.write_bytes(content + encode_chunk(b"ND2 FILEMAP SIGNATURE NAME 0001!", chunk_map))


def write_czi(path, pixels, channel_names, first_frame=0):
    """Write (p, t, c, z, y, x) pixels of 2 x 0.5 x 0.5 um, with one scene per position."""
    czi = pytest.importorskip("pylibCZIrw.czi")
    with czi.create_czi(str(path)) as writer:
        for scene, t, channel, z in np.ndindex(pixels.shape[:4]):
            plane = {"T": first_frame + t, "C": channel, "Z": z}
            writer.write(pixels[scene, t, channel, z], (500 * scene, 7), plane, scene=scene)
        writer.write_metadata(
            channel_names=dict(enumerate(channel_names)), scale_x=5e-7, scale_y=5e-7, scale_z=2e-6
        )


def append_czi_timestamps(path, seconds):
    """Add a `TimeStamps` attachment and an attachment directory to a CZI file."""

    def encode_segment(name, data):
        return struct.pack("<16sqq", name, len(data), len(data)) + data

    content = bytearray(path.read_bytes())
    entry = struct.pack("<2s10xqi16x8s80s", b"A1", len(content), 0, b"CZTIMS", b"TimeStamps")
    data = struct.pack(f"<ii{len(seconds)}d", 8 + 8 * len(seconds), len(seconds), *seconds)
    header = struct.pack("<i12x", len(data)) + entry + bytes(112)
    content += encode_segment(b"ZISRAWATTACH", header + data)
    struct.pack_into("<q", content, 104, len(content))
    path.write_bytes(content + encode_segment(b"ZISRAWATTDIR", struct.pack("<i252x", 1) + entry))


def write_lif(path, pixels, position_names, channel_names):
    """Write (p, t, c, z, y, x) pixels of 2 x 0.5 x 0.5 um at intervals of 90 s.

    With a single name, the positions are the tiles of one image.
    """
    elements, blocks = "", b""
    images = pixels.astype("<u2").reshape(len(position_names), -1, *pixels.shape[1:])
    for index, (name, image) in enumerate(zip(position_names, images, strict=True)):
        channels = "".join(
            f'<ChannelDescription DataType="0" ChannelTag="0" Resolution="16" Min="0" Max="1" '
            f'NameOfMeasuredQuantity="" Unit="" '
            f'LUTName="{lut}" IsLUTInverted="0" BitInc="0" BytesInc="{c * image.strides[2]}"/>'
            for c, lut in enumerate(channel_names)
        )
        dimensions = "".join(
            f'<DimensionDescription DimID="{identifier}" NumberOfElements="{image.shape[axis]}" '
            f'Origin="0" Length="{step * (image.shape[axis] - 1)}" Unit="{unit}" BitInc="0" '
            f'BytesInc="{image.strides[axis]}"/>'
            for identifier, axis, step, unit in (
                *((1, 5, 5e-7, "m"), (2, 4, 5e-7, "m"), (3, 3, 2e-6, "m")),
                *((4, 1, 90, "s"), (10, 0, 1, "")),
            )
            if image.shape[axis] > 1
        )
        elements += (
            f'<Element Name="{name}"><Data><Image><ImageDescription><Channels>{channels}</Channels>'
            f"<Dimensions>{dimensions}</Dimensions></ImageDescription></Image></Data>"
            f'<Memory Size="{image.nbytes}" MemoryBlockID="B{index}"/></Element>'
        )
        block_name = f"B{index}".encode("utf-16-le")
        blocks += struct.pack("<IIBQBI", 0x70, 0, 0x2A, image.nbytes, 0x2A, len(block_name) // 2)
        blocks += block_name + image.tobytes()
    xml = (
        '<LMSDataContainerHeader Version="2"><Element Name="project"><Data><Experiment/></Data>'
        f"<Children>{elements}</Children></Element></LMSDataContainerHeader>"
    ).encode("utf-16-le")
    path.write_bytes(struct.pack("<IIBI", 0x70, len(xml) + 5, 0x2A, len(xml) // 2) + xml + blocks)


def write_micro_manager_file(path, planes, summary, has_index_map=True):
    """Write one file of an image stack dataset.

    Args:
        planes: (y, x) images by (channel, slice, frame, position). The interval is 30 s.
        summary: The summary metadata.
        has_index_map: False for the header of an acquisition that crashed.
    """
    summary_bytes = json.dumps({"MicroManagerVersion": "2.0.3", **summary}).encode().ljust(512)
    index_map_offset = 40 + len(summary_bytes)
    offset = first_offset = index_map_offset + 8 + 20 * len(planes)
    index_map, pages = struct.pack("<II", 3453623, len(planes)), []
    for number, (indices, image) in enumerate(planes.items(), 1):
        keys = "ChannelIndex", "SliceIndex", "FrameIndex", "PositionIndex"
        values = dict(zip(keys, indices, strict=True))
        values |= {"ElapsedTime-ms": 30e3 * indices[2], "PixelSizeUm": 0.25}
        pixels, metadata = image.astype("<u2").tobytes(), json.dumps(values).encode().ljust(256)
        (height, width), pixel_offset = image.shape, offset + 162
        next_offset = pixel_offset + len(pixels) + len(metadata)
        tags = [
            *[(256, 4, 1, width), (257, 4, 1, height), (258, 3, 1, 16), (259, 3, 1, 1)],
            *[(262, 3, 1, 1), (273, 4, 1, pixel_offset), (277, 3, 1, 1), (278, 4, 1, height)],
            *[(279, 4, 1, len(pixels)), (51123, 2, len(metadata), pixel_offset + len(pixels))],
        ]
        ifd = struct.pack("<H", len(tags)) + b"".join(struct.pack("<HHII", *tag) for tag in tags)
        ifd += struct.pack("<I", next_offset if number < len(planes) else 0)
        pages.append(ifd.ljust(162, b"\0") + pixels + metadata)
        index_map += struct.pack("<5I", *indices, offset)
        offset = next_offset
    header = struct.pack("<2sHI", b"II", 42, first_offset)
    header += struct.pack("<4I", 54773648, index_map_offset * has_index_map, 0, 0)
    header += struct.pack("<4I", 0, 0, 2355492, len(summary_bytes))
    path.write_bytes(header + summary_bytes + index_map + b"".join(pages))


def write_ome_dataset(directory, movies, companion=None, pixels_attributes=""):
    """Write an OME-TIFF dataset with one file per frame, named `<name>_t<frame>.ome.tif`.

    Args:
        movies: (t, y, x) uint8 arrays by image name.
        companion: The name of a file that holds the metadata instead of the TIFF files.
        pixels_attributes: Further XML attributes of each `Pixels` element.
    """
    images = ""
    for name, frames in movies.items():
        planes = "".join(
            f'<TiffData FirstT="{t}" IFD="0" PlaneCount="1">'
            f'<UUID FileName="{name}_t{t}.ome.tif">urn:uuid:{name}{t}</UUID></TiffData>'
            for t in range(len(frames))
        )
        images += (
            f'<Image ID="Image:{name}" Name="{name}"><Pixels DimensionOrder="XYCZT" Type="uint8" '
            f'SizeX="{frames.shape[2]}" SizeY="{frames.shape[1]}" SizeC="1" SizeZ="1" '
            f'SizeT="{len(frames)}" {pixels_attributes}>{planes}</Pixels></Image>'
        )
    template = '<?xml version="1.0"?><OME UUID="urn:uuid:{}">{}</OME>'
    directory.mkdir(exist_ok=True)
    if companion:
        (directory / companion).write_text(template.format("companion", images))
        images = f'<BinaryOnly MetadataFile="{companion}" UUID="urn:uuid:companion"/>'
    for name, frames in movies.items():
        for t, frame in enumerate(frames):
            xml = template.format(f"{name}{t}", images)
            tifffile.imwrite(
                directory / f"{name}_t{t}.ome.tif", frame, description=xml, metadata=None
            )
    return directory


def run_ffmpeg(*arguments, stdin=b""):
    command = [imageio_ffmpeg.get_ffmpeg_exe(), "-v", "error", *map(str, arguments)]
    subprocess.run(command, input=stdin, check=True)


def write_video(path, frames, *options):
    """Encode (t, y, x) uint8 or uint16, or (t, y, x, 3) uint8 frames with FFmpeg `options`."""
    pixel_format = "rgb24" if frames.ndim == 4 else {1: "gray", 2: "gray16le"}[frames.itemsize]
    size = f"{frames.shape[2]}x{frames.shape[1]}"
    source = "-f", "rawvideo", "-pix_fmt", pixel_format, "-s", size, "-r", 7, "-i", "-"
    run_ffmpeg(*source, *options, path, stdin=frames.tobytes())
    return path
