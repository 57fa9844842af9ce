"""Videos decode to the right frame at every index, in any order of access."""

import os

import numpy as np
import pytest

from ctc_tool.core.calibration import Calibration
from ctc_tool.errors import InputError
from ctc_tool.io.images.movie import open_movie
from ctc_tool.io.images.readers import video
from tests.support.microscope_files import run_ffmpeg, write_video

H264 = "-c:v", "libx264", "-pix_fmt", "yuv420p", "-g", 12, "-crf", 10
VARIABLE_RATE = "-vf", "setpts=(N*N/70+N/7)/TB", "-fps_mode", "vfr"
# The brightness of the lower rows identifies each frame.
FRAMES = np.zeros((60, 32, 48), np.uint8) + np.arange(0, 240, 4, np.uint8)[:, None, None]
FRAMES[:, :16] = np.arange(48) * 5


@pytest.fixture(autouse=True)
def limit_cache(monkeypatch):
    monkeypatch.setattr(video, "CACHED_FRAME_COUNT", 3)
    monkeypatch.setattr(video, "MAX_SKIPPED_FRAMES", 2)


def read_shuffled(movie):
    frames = {t: movie[t] for t in np.random.default_rng(0).permutation(len(movie))}
    return np.array([frames[t] for t in range(len(movie))])


@pytest.mark.parametrize(
    ("name", "codec", "dtype"),
    [
        ("a.avi", "ffv1", "u1"),
        ("a.AVI", "rawvideo", "u1"),
        ("a.mov", "png", "u1"),
        ("a.avi", "ffv1", "u2"),
    ],
)
def test_lossless_video_is_exact_and_uncalibrated(tmp_path, name, codec, dtype, capfd):
    frames = FRAMES.astype(dtype) * (250 if dtype == "u2" else 1)
    movie = open_movie(write_video(tmp_path / name, frames, "-c:v", codec))
    np.testing.assert_array_equal(read_shuffled(movie), frames, strict=True)
    assert movie.calibration == Calibration()
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mp4", H264),
        ("a.avi", H264),
        ("a.mp4", H264 + VARIABLE_RATE),
        ("a.avi", ("-c:v", "mjpeg")),
    ],
    ids=["mp4", "avi", "variable rate", "mjpeg"],
)
def test_lossy_video_is_frame_accurate(tmp_path, name, options):
    frames = read_shuffled(open_movie(write_video(tmp_path / name, FRAMES, *options)))
    assert np.round(frames[:, 20:].mean((1, 2)) / 4).tolist() == list(range(60))


def test_trimmed_video_omits_hidden_frames(tmp_path):
    path = write_video(tmp_path / "a.mp4", FRAMES, *H264)
    run_ffmpeg("-ss", 1, "-i", path, "-c", "copy", tmp_path / "trimmed.mp4")
    frames = read_shuffled(open_movie(tmp_path / "trimmed.mp4"))
    assert np.round(frames[:, 20:].mean((1, 2)) / 4).tolist() == list(range(7, 60))


def test_colour_video_requires_channel_but_chroma_noise_does_not(tmp_path):
    colour = np.stack([FRAMES, FRAMES[::-1, ::-1], FRAMES // 2], -1)
    path = write_video(tmp_path / "colour.mov", colour, "-c:v", "png")
    with pytest.raises(InputError, match=r"0 \(red\), 1 \(green\), 2 \(blue\)"):
        open_movie(path)
    np.testing.assert_array_equal(list(open_movie(path, "blue")), FRAMES // 2)
    noisy = FRAMES[..., None] + np.random.default_rng(0).integers(0, 3, colour.shape, np.uint8)
    path = write_video(tmp_path / "grey.mov", noisy, "-c:v", "png")
    np.testing.assert_allclose(list(open_movie(path)), FRAMES, atol=2)


@pytest.mark.parametrize("fraction", [0, 0.75])
@pytest.mark.parametrize(("name", "options"), [("a.avi", ("-c:v", "ffv1")), ("a.mp4", H264)])
def test_truncated_video_is_rejected(tmp_path, name, options, fraction, capfd):
    path = write_video(tmp_path / name, FRAMES, *options)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * fraction)])
    with pytest.raises(InputError, match=f"{name} is empty, truncated"):
        open_movie(path)
    assert capfd.readouterr().err == ""


def test_video_name_may_be_invalid_utf8(tmp_path):
    path = write_video(tmp_path / "a.avi", FRAMES, "-c:v", "ffv1")
    assert len(open_movie(path.rename(tmp_path / os.fsdecode(b"\xe9 %d.avi")))) == 60


def test_fragmented_video_with_longer_audio_is_not_truncated(tmp_path):
    options = "-f", "lavfi", "-i", "sine=d=12", *H264, "-movflags", "frag_keyframe+empty_moov"
    assert len(open_movie(write_video(tmp_path / "a.mp4", FRAMES, *options))) == 60
