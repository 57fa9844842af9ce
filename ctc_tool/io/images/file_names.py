"""Parsing of the time, channel, position and slice in the names of frame files."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

from ctc_tool.errors import InputError
from ctc_tool.io.images.positions import tokenize_name
from ctc_tool.io.images.timestamps import rank_times, split_timestamps

logger = logging.getLogger(__name__)

# Micro-Manager 1.4 names separate files img_TIME_CHANNEL_SLICE.
MICRO_MANAGER_NAME_PATTERN = re.compile(r"img_(\d{9})_(.*)_(\d{3})")
# The tokens that identify the role of the number that follows them.
ROLE_TAGS = {
    "time": {"t", "tp", "time", "timepoint", "frame", "sk", "mask", "track", "seg"},
    "channel": {"c", "ch", "chan", "channel", "w"},
    "position": {"p", "pos", "position", "s", "site", "series", "xy", "well", "fov", "field"},
    "slice": {"z"},
}
CHANNEL_NAME_PATTERN = re.compile(
    r"fp$|dapi|hoechst|cherry|fitc|tritc|phase|bright|^(dic|bf|red|green|blue)$", re.IGNORECASE
)


@dataclass(frozen=True)
class FrameFile:
    """A file with the fields parsed from its name; "" or None for an absent field.

    Attributes:
        time: The frame number as it is written, or the rank of `timestamp`.
        channel_name: The channel's name, if the file name has one.
        slice_number: The z index, if each slice is a file.
        timestamp: The acquisition time in seconds from an arbitrary origin.
    """

    path: Path
    time: str = ""
    channel: str = ""
    position: str = ""
    channel_name: str = ""
    slice_number: int | None = None
    timestamp: float | None = None


def parse_frame_files(
    source: str | Path, paths: list[Path], accepts_timestamps: bool = True
) -> list[FrameFile]:
    """Parse the names of the series that `paths` form. Unrelated single files are ignored.

    Raises:
        InputError: There are several series, or an ignored file appears to be a frame.
    """
    series, *other_series = group_by_signature(paths)
    if other_series and (len(other_series[0]) > 1 or len(series) == 1):
        names = ", ".join(files[0].name for files in [series, *other_series][:5])
        pattern = series[0].with_name(re.sub(r"\d+", "*[0-9]", series[0].stem) + series[0].suffix)
        raise InputError(
            f"{source} contains several series of images ({names}). "
            f"Select one with a glob pattern, such as '{pattern}'."
        )
    files = _parse_series(series, accepts_timestamps)
    for (path,) in other_series:
        _check_is_no_frame(path, files)
    for (path,) in other_series:
        logger.warning(f"Ignoring {path}: its name does not match the pattern of the frames.")
    return files


def group_by_signature(paths: list[Path]) -> list[list[Path]]:
    """Group files whose names have the same sequence of token types, the largest group first."""
    paths_by_signature = defaultdict(list)
    for path in paths:
        stem = MICRO_MANAGER_NAME_PATTERN.sub(r"img_\1", path.stem)
        paths_by_signature[tuple(token.isdecimal() for token in tokenize_name(stem))].append(path)
    return sorted(paths_by_signature.values(), key=len, reverse=True)


def find_time_tags(paths: Iterable[Path]) -> set[tuple[int, ...]]:
    """Return the distinct frame numbers that file names declare, as `t007` or `frame_7` does."""
    numbers = set()
    for path in paths:
        stem = MICRO_MANAGER_NAME_PATTERN.sub(r"t\1", path.stem)
        pairs = pairwise(tokenize_name(stem.lower()))
        numbers.add(tuple(int(b) for a, b in pairs if a in ROLE_TAGS["time"] and b.isdecimal()))
    return numbers - {()}


def _check_is_no_frame(path: Path, files: list[FrameFile]) -> None:
    """Raise `InputError` if `path` is named like a frame that `files` lack, with additions."""
    if not files[0].time or files[0].timestamp is not None:
        return
    numbers = {int(file.time) for file in files}
    tokens = tokenize_name(path.stem.lower())
    frame_tokens = tokenize_name(files[0].path.stem.lower())
    if not {token for token in frame_tokens if not token.isdecimal()} <= set(tokens):
        return
    shared_tokens = set(frame_tokens).intersection(tokenize_name(files[-1].path.stem))
    for number in (int(token) for token in set(tokens) - shared_tokens if token.isdecimal()):
        if number not in numbers and min(numbers) - 1 <= number <= max(numbers) + 1:
            raise InputError(
                f"{path} appears to be frame {number}, but is not named like "
                f"{files[0].path.name}. Rename it, or move it out of the directory."
            )


def _parse_series(paths: list[Path], accepts_timestamps: bool) -> list[FrameFile]:
    stems = [path.stem for path in paths]
    matches = [match for stem in stems if (match := MICRO_MANAGER_NAME_PATTERN.fullmatch(stem))]
    if len(matches) == len(paths):
        has_slices = len({match[3] for match in matches}) > 1
        return [
            FrameFile(path, match[1], match[2], "", match[2], int(match[3]) if has_slices else None)
            for path, match in zip(paths, matches, strict=True)
        ]
    if not (accepts_timestamps and len(paths) > 1 and (split := split_timestamps(stems))):
        return _parse_stems(paths, stems)
    remainders, times = split
    ranks = rank_times(remainders, times)
    stems = [f"{remainder}_t{rank}" for remainder, rank in zip(remainders, ranks, strict=True)]
    files = _parse_stems(paths, stems)
    return [replace(file, timestamp=time) for file, time in zip(files, times, strict=True)]


def _parse_stems(paths: list[Path], stems: list[str]) -> list[FrameFile]:
    """Parse the fields of `paths` from `stems`, which have the same sequence of token types."""
    token_lists = list(map(tokenize_name, stems))
    roles = _infer_token_roles(token_lists)
    indices = {
        role: [index for index in sorted(roles) if roles[index] == role] for role in ROLE_TAGS
    }
    files = []
    for path, stem, tokens in zip(paths, stems, token_lists, strict=True):
        time, channel, position, z = (
            "_".join(tokens[index] for index in indices[role]) for role in ROLE_TAGS
        )
        # MetaMorph appends the name to the number, as in w1GFP.
        match = re.search(rf"w{channel}([^\W\d_][^_]*)", stem) if channel.isdecimal() else None
        name = match[1] if match else "" if channel.isdecimal() else channel
        files.append(FrameFile(path, time, channel, position, name, int(z) if z else None))
    return files


def _infer_token_roles(token_lists: list[list[str]]) -> dict[int, str]:
    """Return the role (a key of `ROLE_TAGS`) by token index, for the tokens that have one.

    Args:
        token_lists: The tokens of each file name, all of the same length. `pos3_t0007_ch0` has
            six tokens, and its roles are {1: "position", 3: "time", 5: "channel"}.
    """
    first_tokens = token_lists[0]
    token_sets = [set(column) for column in zip(*token_lists, strict=True)]
    varying_indices = [index for index, values in enumerate(token_sets) if len(values) > 1]
    roles = {
        index: role
        for index in range(1, len(first_tokens))
        for role, tags in ROLE_TAGS.items()
        if first_tokens[index].isdecimal()
        and {token.lower() for token in token_sets[index - 1]} <= tags
        if index in varying_indices or role != "slice"
    }
    time_tag_indices = [index for index in roles if roles[index] == "time"]
    untagged_indices = [
        index for index in varying_indices if index not in roles and first_tokens[index].isdecimal()
    ]
    time_index = (
        [index for index in time_tag_indices if index in varying_indices]
        or untagged_indices
        or time_tag_indices
        or [-1]
    )[-1]
    roles = {index: role for index, role in roles.items() if role != "time" or index == time_index}
    # A leading constant C1 is a well of row C.
    if first_tokens[:1] == ["C"] and roles.get(1) == "channel" and 1 not in varying_indices:
        del roles[1]
    # A varying token overrides a constant one: in C03_t0_ch1, C03 is a well, not a channel.
    for role in ("channel", "position"):
        if any(roles.get(index) == role for index in varying_indices):
            roles = {
                index: assigned_role
                for index, assigned_role in roles.items()
                if assigned_role != role or index in varying_indices
            }
    if time_index >= 0:
        roles[time_index] = "time"
    # Other tokens get a role only if the files are otherwise ambiguous, which excludes timestamps.
    if len({tuple(tokens[index] for index in roles) for tokens in token_lists}) < len(token_lists):
        for index in set(varying_indices) - set(roles):
            is_channel = roles.get(index - 1) == "channel" or any(
                map(CHANNEL_NAME_PATTERN.search, token_sets[index])
            )
            roles[index] = (
                "channel" if is_channel and not first_tokens[index].isdecimal() else "position"
            )
    return roles
