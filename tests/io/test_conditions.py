"""Plate maps as spreadsheets save them, and their matching to results."""

import pytest

import ctc_tool
from ctc_tool.core.run_metadata import SourceRecord
from ctc_tool.errors import InputError
from ctc_tool.io.conditions import match_conditions
from ctc_tool.io.result_list import list_results

EXPECTED_ROWS = {0: {"condition": "DMSO", "dose": "0"}, 1: {"condition": "1 µM", "dose": "1250.5"}}


@pytest.fixture
def match_text(make_family, tmp_path):
    results = {
        name: make_family(source=SourceRecord(path=path, fingerprints=[""] * 7))
        for name, path in (("A1", "/data/mon/first.ome.tif"), ("B2", "/data/mon/second.tif"))
    }

    def match_text(text):
        path = tmp_path / "plate.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return match_conditions(path, list_results(results))

    return match_text


@pytest.mark.parametrize(
    "text",
    [
        "movie,condition,dose\nA1,DMSO,0\nB2,1 µM,1250.5\n",
        "\ufeffMovie;CONDITION;dose\r\na1;DMSO;0\r\n;;\r\n\r\nb2;1 µM;1.250,5\r\n",
        "sep=;\nPlate 3, Monday;;\n\n;well;condition;dose;\n;A01;DMSO;0;\n;B02;1 µM;1250,5;",
        "dose\tcondition\tmovie\r0\tDMSO\tA1\r1250.5\t1 µM\tB2\r",
        '"movie", "condition", "dose"\n A1 , "DMSO", 0\nA1,DMSO,0\nB2,1 µM,1250.5',
        "movie,condition,dose\nfirst,DMSO,0\nmovie,condition,dose\nmon\\second.tif,1 µM,1250.5",
    ],
)
def test_spreadsheet_variants_give_the_same_rows(match_text, text):
    assert match_text(text) == EXPECTED_ROWS


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("movie,condition\nA1,a\nB3,b\nC4,b", "no result: 'B3', 'C4'. Results without a row: 'B2'"),
        ("movie,condition\nA1,a", "Results without a row: 'B2'"),
        ("movie,condition\nA1,a\nB2,b\na1,c", "conflicting rows for the movie 'A1'"),
        ("movie,condition\nA1,a\n,b", "line 3: the movie name is empty"),
        ("movie,dose\nA1,0,5\nB2,1", "line 2: '5' is in a column without a name"),
        ("movie,dose,Dose\nA1,1,2", "column 'dose' twice"),
        ("A1,a\nB2,b", "no header with a `movie`"),
        ("", "no header with a `movie`"),
        ("movie,condition\nA1,µ".encode("cp1252"), 'Save it as "CSV UTF-8"'),
    ],
)
def test_invalid_plate_map_is_rejected_with_its_cause(match_text, text, expected_message):
    with pytest.raises(InputError, match=expected_message):
        match_text(text)


def test_values_that_differ_in_case_stay_distinct_with_a_warning(match_text, caplog):
    rows = match_text("movie,genotype\nA1,Aa\nB2,aa")
    assert [row["genotype"] for row in rows.values()] == ["Aa", "aa"]
    assert "both 'Aa' and 'aa'" in caplog.text


def test_name_of_several_directories_is_ambiguous(family, tmp_path):
    directories = [tmp_path / day / "A1" for day in ("mon", "tue")]
    for directory in directories:
        ctc_tool.save(family, directory)
    results = list_results(directories)
    with pytest.raises(InputError, match="'A1' in `conditions` matches several movies"):
        match_conditions({"A1": "a"}, results)
    assert list(match_conditions({"tue/A1": "a", "mon/A1": "b"}, results)) == [1, 0]
