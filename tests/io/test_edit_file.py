import pytest

from ctc_tool.core.edits import Edit
from ctc_tool.errors import InputError
from ctc_tool.io.edit_file import format_edit_file, read_edit_file

LINES = [
    '{"action": "link", "source": [3, 10, 20], "target": [4, 10.5, 21], "comment": "größer"}',
    '{"action": "split", "cells": [[4.0, 1, 2], [4, 3, 4]], "extent": "frame"}',
    '{"action": "add", "cell": [0, 1, 1], "polygon": [[0, 0], [0, 5], [5, 0]]}',
]
EXPECTED = [
    Edit("link", ((3, 10, 20), (4, 10.5, 21))),
    Edit("split", ((4, 1, 2), (4, 3, 4)), extent="frame"),
    Edit("add", ((0, 1, 1),), ((0, 0), (0, 5), (5, 0))),
]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("separator", ["\n", "\r\n", "\r", " \r\n\t\r\n"])
def test_file_variants_give_same_edits(tmp_path, encoding, separator):
    (path := tmp_path / "edits.jsonl").write_bytes(separator.join(LINES).encode(encoding))
    edits = read_edit_file(path)
    assert edits == EXPECTED
    assert edits[0].comment == "größer"
    path.write_bytes(format_edit_file(edits))
    assert read_edit_file(path) == EXPECTED


def test_digest_is_stable():
    """Stored results depend on it: a changed digest would apply their edits again."""
    assert [edit.compute_digest() for edit in EXPECTED] == [
        "3fcbaa9c9309",
        "c09643d67609",
        "87474ae6a6db",
    ]


@pytest.mark.parametrize(
    "line, message",
    [
        ("{", "invalid JSON"),
        ("[]", "expected one object"),
        ('{"action": "remove"}', "Choose from link"),
        ('{"action": "link", "source": [0, 1, 1]}', 'requires the key "target"'),
        ('{"action": "add", "cell": [0, 1, 1], "polgon": []}', 'no key "polgon"'),
        ('{"action": "delete", "cell": [1, 1]}', "expected a point"),
        ('{"action": "delete", "cell": [1, NaN, 1]}', "finite numbers"),
        ('{"action": "delete", "cell": [1, "2", 1]}', "finite numbers"),
        ('{"action": "delete", "cell": [1.5, 1, 1]}', "not an integer"),
        ('{"action": "delete", "cell": [1, 1, 1], "extent": "all"}', "Choose from auto"),
        ('{"action": "delete", "cell": [1, 1, 1], "relink": "no"}', "true or false"),
        ('{"action": "merge", "cells": [[1, 1, 1]]}', "at least 2"),
        ('{"action": "merge", "cells": [[1, 1, 1], [2, 1, 1]]}', "in one frame"),
        ('{"action": "link", "source": [2, 1, 1], "target": [2, 5, 5]}', "earlier frame"),
    ],
)
def test_invalid_line_is_named(tmp_path, line, message):
    (path := tmp_path / "edits.jsonl").write_text(f"{LINES[1]}\n\n{line}\n")
    with pytest.raises(InputError, match=f"line 3 of .*{message}"):
        read_edit_file(path)
