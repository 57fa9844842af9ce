import random

import pytest

from ctc_tool.errors import InputError
from ctc_tool.io.ctc.track_file import TrackLine, format_track_file, read_track_file
from ctc_tool.io.ctc.track_rules import find_track_breaches

TRACK_LINES = [TrackLine(1, 0, 4, 0), TrackLine(20, 5, 9, 1)]


@pytest.fixture
def track_file(tmp_path):
    return tmp_path / "res_track.txt"


@pytest.mark.parametrize(
    "content",
    [
        format_track_file(TRACK_LINES),
        "1\t0\t4\t0\n20\t5\t9\t1",
        "1 0 4 0\r\n20 5 9 1\r\n",
        "1 0 4 0\r20 5 9 1\r",
        "\ufeff1 0 4 0\n20 5 9 1\n",
        "\n 20  5 9 1 \n \n001 0 4 0\n\n",
    ],
)
def test_parser_accepts_whitespace_bom_and_line_ending_variants(content, track_file):
    track_file.write_bytes(content.encode())
    assert sorted(read_track_file(track_file)) == TRACK_LINES


@pytest.mark.parametrize(
    "line", ["L B E P", "2 0 4", "2 0 4 0 0", "2 0 4 -1", "2 0 4.5 0", "2,0,4,0", "2 0 1_0 0"]
)
def test_malformed_line_error_includes_line_number(line, track_file):
    track_file.write_text(f"1 0 4 0\n\n{line}\n")
    with pytest.raises(InputError, match=r"res_track\.txt, line 3: .* four non-negative integers"):
        read_track_file(track_file)


def test_missing_or_non_utf8_file_is_rejected(track_file):
    with pytest.raises(InputError, match="cannot be read"):
        read_track_file(track_file)
    track_file.write_text("1 0 4 0\n", encoding="utf-16")
    with pytest.raises(InputError, match="not UTF-8"):
        read_track_file(track_file)


def test_fuzzed_file_is_parsed_exactly_or_rejected(track_file):
    rng, parsed_count = random.Random(0), 0
    fragments = [b"", b" ", b"\n", b"\r", b"\0", b"\xff", b"-", b".", b"0", b"7", b"9" * 17]
    fragments += [b"9" * 5000, "²".encode(), "٣".encode(), "\u2028".encode()]
    for _ in range(1000):
        content = bytearray(format_track_file(TRACK_LINES).encode())
        for _ in range(rng.randint(1, 3)):
            start = rng.randrange(len(content) + 1)
            content[start : start + rng.randint(0, 2)] = rng.choice([*fragments, rng.randbytes(2)])
        track_file.write_bytes(content)
        try:
            lines = read_track_file(track_file)
        except InputError as error:
            assert str(track_file) in str(error)
            continue
        assert [value for line in lines for value in line] == list(
            map(int, content.decode().split())
        )
        assert len(find_track_breaches(lines, {})) >= len({line.label for line in lines})
        parsed_count += 1
    assert 0 < parsed_count < 1000


@pytest.mark.parametrize("content", [b"\xef", b"\xef\xbb"])
def test_file_truncated_inside_bom_is_rejected(track_file, content):
    track_file.write_bytes(content)
    with pytest.raises(InputError, match="not UTF-8"):
        read_track_file(track_file)
