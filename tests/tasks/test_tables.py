import csv
import gzip
import io
import json
import pickle
import subprocess
import sys

import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from maskfront.errors import UserError
from maskfront.tasks import read_lines, read_table
from maskfront.tasks.tables import limits

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

COLUMNS = ["prompt", "answer"]
PAIRS = [("Agent?", "007"), ("Café, or tea?", 'say "tea"')]
RECORDS = [dict(zip(COLUMNS, pair, strict=True)) for pair in PAIRS]
CSV = 'prompt,answer\nAgent?,007\n"Café, or tea?","say ""tea"""\n'
SEMICOLONS = 'prompt;answer\nAgent?;007\nCafé, or tea?;"say ""tea"""\n'
TSV = 'prompt\tanswer\nAgent?\t007\nCafé, or tea?\tsay "tea"\n'
JSONL = "".join(json.dumps(record) + "\n" for record in RECORDS)


def parquet(records):
    buffer = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), buffer)
    return buffer.getvalue()


@pytest.fixture(scope="module")
def save(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")

    def write(name, contents):
        (folder / name).write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return str(folder / name)

    return write


def pairs(source, **options):
    return [(row.text("prompt"), row.text("answer")) for row in read_table(source, COLUMNS, **options)]


AS_PEOPLE_SAVE_THEM = {
    "clean.csv": CSV,
    "UPPER.CSV": CSV,
    "marked.csv": CSV.encode("utf-8-sig"),
    "windows.csv": CSV.replace("\n", "\r\n"),
    "old-mac.csv": CSV.replace("\n", "\r"),
    "semicolons.csv": SEMICOLONS,
    "sep-line.csv": "sep=;\n" + SEMICOLONS,
    "header-case.csv": CSV.replace("prompt,answer", " Prompt , ANSWER"),
    "empty-rows.csv": "\n" + CSV.replace("007\n", "007\n,\n\n  \n"),
    "padded.csv": 'prompt, answer\nAgent? , 007 \n"Café, or tea?", "say ""tea""" \n',
    "spare-separators.csv": CSV.replace("\n", ",\n"),
    "fenced.csv": f"```csv\n{CSV}```\n",
    "clean.tsv": TSV,
    "unicode-text.txt": TSV.encode("utf-16"),
    "unmarked-utf16.tsv": TSV.encode("utf-16-be"),
    "packed.csv.gz": gzip.compress(CSV.encode()),
    "lines.jsonl": JSONL,
    "lines.json": JSONL,
    "lines.txt": JSONL,
    "joined.jsonl": JSONL.replace("{", "\ufeff{"),
    "list.json": json.dumps(RECORDS, indent="\t"),
    "list.jsonl": json.dumps(RECORDS),
    "wrapped.json": json.dumps({"version": 1, "data": RECORDS}),
    "columns.json": json.dumps({key: [record[key] for record in RECORDS] for key in COLUMNS}),
    "pandas.json": json.dumps({key: dict(enumerate(record[key] for record in RECORDS)) for key in COLUMNS}),
    "table.parquet": parquet(RECORDS),
    "table.parquet.gz": gzip.compress(parquet(RECORDS)),
}


@pytest.mark.parametrize("name", AS_PEOPLE_SAVE_THEM)
def test_files_as_people_save_them_give_the_clean_result(save, name):
    assert pairs(save(name, AS_PEOPLE_SAVE_THEM[name])) == PAIRS


@pytest.mark.parametrize(
    ("contents", "warning"),
    [
        ("My items, second draft\n\n" + SEMICOLONS, "header is on line 3"),
        (CSV.encode("cp1252"), "line 3: not UTF-8.*Café"),
        (CSV.replace("007\n", "007\n\ufeffprompt,answer\n"), "line 3: the header is repeated"),
    ],
)
def test_what_is_skipped_or_guessed_is_announced(save, contents, warning):
    with pytest.warns(UserWarning, match=warning):
        assert pairs(save("items.csv", contents)) == PAIRS


def test_a_total_row_is_kept_and_pointed_out(save):
    with pytest.warns(UserWarning, match="line 4: 'Total' is read as a row"):
        assert pairs(save("items.csv", CSV + "Total,7\n")) == [*PAIRS, ("Total", "7")]


REFUSED = {
    "empty.csv": ("", "empty.csv is empty"),
    "header.csv": ("prompt,answer\n", "header.csv has no rows"),
    "other.csv": ("q;a\n1;2\n", "line 1: there is no column 'prompt' among 'q', 'a'"),
    "twice.csv": ("prompt,answer,answer\na,b,c\n", "could each be 'answer'"),
    "comma.csv": ("prompt,answer\na,b\nc, d,e\n", "line 3: 3 cells, but the header names 2"),
    "shifted.csv": ("prompt,answer,note\na,b,\nc, d,e,\n", "line 3: 4 cells"),
    "open-quote.csv": ('prompt,answer\n"a,b\nc,d\n', "line 2: a quoted cell does not end"),
    "short.csv": ("prompt,answer\na,b\nc\n", "line 3: 'answer' is empty"),
    "japanese.csv": ("prompt,answer\n首都、,東京\n".encode("shift_jis"), "Save the file as UTF-8"),
    "nul.csv": (CSV + "a\0,b\n", "line 4: a NUL byte"),
    "book.xlsx": (b"PK\x03\x04...", "Save the table as CSV"),
    "cut.csv.gz": (gzip.compress(CSV.encode())[:-12], "not a whole gzip file"),
    "cut.parquet": (parquet(RECORDS)[:-12], "not readable as Parquet"),
    "cut.json": (json.dumps(RECORDS)[:-1], "never closed"),
    "comma.jsonl": (JSONL + '{"prompt": "a",}', "line 3: not valid JSON.*Remove any comma"),
    "comment.json": ("// items\n[]", "line 1.*Remove the comment"),
    "key-twice.jsonl": (JSONL + '{"answer": 1, "answer": 2}', "line 3: the key 'answer' is given twice"),
    "key-missing.jsonl": (JSONL + '{"prompt": "a"}', "line 3: there is no column 'answer'"),
    "scalar.jsonl": (JSONL + "7", "line 3: a row should be an object"),
    "nan.jsonl": ('{"prompt": "a", "answer": NaN}', "'answer' is empty"),
    "nested.jsonl": ('{"prompt": "a", "answer": {"b": 1}}', "should be one text or number"),
    "half.jsonl": ('{"prompt": "\\ud83d", "answer": "b"}', "half of a character"),
    "deep.json": ('{"prompt": ' + "[" * 40 + "]" * 40 + "}", "more than 32 levels"),
    "deeper.json": ("[" * 100_000, "more than 32 levels"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_doubtful_file_is_refused_with_the_place_and_the_cause(save, name):
    contents, message = REFUSED[name]
    with pytest.raises(UserError, match=message) as refusal:
        pairs(save(name, contents))
    assert str(refusal.value).startswith(name)


@pytest.mark.parametrize(
    ("limit", "value", "name", "contents"),
    [
        ("MAX_BYTES", 10, "large.csv", CSV),
        ("MAX_BYTES", 10_000, "bomb.csv.gz", gzip.compress(b"a" * 1_000_000)),
        ("MAX_BYTES", 100_000, "bomb.parquet", parquet([{"prompt": "a" * 1000, "answer": "b"}] * 1000)),
        ("MAX_ROWS", 1, "long.csv", CSV),
        ("MAX_ROWS", 1, "long.parquet", parquet(RECORDS)),
        ("MAX_LINES", 10, "blank.csv", CSV + "\n" * 10),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_limits_hold_for_what_a_file_unpacks_to(save, monkeypatch, limit, value, name, contents):
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(UserError, match="the limit of"):
        pairs(save(name, contents))


def test_places_count_the_lines_of_the_file(save):
    text = 'sep=,\nprompt,answer\n"two\nlines",a\n\nb,c\n'
    assert [row.place for row in read_table(save("a.csv", text), COLUMNS)] == [
        "a.csv, line 3",
        "a.csv, line 6",
    ]
    rows = read_table(save("a.json", json.dumps(RECORDS, indent=1)), COLUMNS)
    assert [row.place for row in rows] == ["a.json, line 2", "a.json, line 6"]


def test_json_numbers_are_numbers_that_keep_their_spelling(save):
    source = save("a.jsonl", '{"prompt": 3.10, "answer": [1e3, 7, true, "x"]}')
    (row,) = pickle.loads(pickle.dumps(read_table(source, COLUMNS)))
    assert (row["prompt"], row.text("prompt")) == (3.1, "3.10")
    assert row.texts("answer") == ["1e3", "7", "true", "x"]


def test_a_row_has_the_wanted_columns_only(save):
    (row,) = read_table(save("a.csv", "id,Prompt,Note\n1,a,b\n"), ["prompt"], optional=["note", "level"])
    assert row == {"prompt": "a", "note": "b"}


def test_an_alias_serves_only_when_it_is_the_one_candidate(save):
    aliases = {"prompt": ["question", "input"]}
    assert pairs(save("a.csv", "Question,answer\na,b\n"), aliases=aliases) == [("a", "b")]
    assert pairs(save("a.csv", "input,prompt,answer\nx,a,b\n"), aliases=aliases) == [("a", "b")]
    with pytest.raises(UserError, match="'question', 'input' could each be 'prompt'"):
        pairs(save("a.csv", "question,input,answer\na,x,b\n"), aliases=aliases)


def test_quotes_in_an_unquoted_tsv_do_not_join_rows(save):
    assert pairs(save("a.tsv", 'prompt\tanswer\n"Go\t1\nnow"\t2\n')) == [('"Go', "1"), ('now"', "2")]
    assert pairs(save("a.tsv", 'prompt\tanswer\n"Go" now\t1\n')) == [('"Go" now', "1")]


def test_a_single_column_keeps_its_commas(save):
    rows = read_table(save("a.csv", 'prompt\nWell, well\n"Yes, ""sir"""\n'), ["prompt"])
    assert [row["prompt"] for row in rows] == ["Well, well", 'Yes, "sir"']


def test_a_text_file_has_a_row_for_each_line(save):
    rows = read_lines(save("a.txt", 'One, "two"\r\n\r\n three\r\n'), "prompt")
    assert {row.place: row["prompt"] for row in rows} == {
        "a.txt, line 1": 'One, "two"',
        "a.txt, line 3": "three",
    }


def test_a_missing_file_is_not_taken_for_a_hub_id():
    with pytest.raises(UserError, match=r"cannot read data/items\.csv"):
        pairs("data/items.csv")


def test_a_data_set_is_read_by_split(tmp_path, monkeypatch):
    import datasets

    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    folder = tmp_path / "set"
    folder.mkdir()
    (folder / "test.parquet").write_bytes(parquet(RECORDS))
    (folder / "train.parquet").write_bytes(parquet(RECORDS[:1]))
    assert pairs(str(folder)) == PAIRS
    assert pairs(str(folder), split="train") == PAIRS[:1]
    with pytest.raises(UserError, match=r"could not be loaded as a data set.*dev"):
        pairs(str(folder), split="dev")


def test_importing_the_reader_loads_nothing_heavy():
    code = "import sys, maskfront.tasks; print({'torch', 'pyarrow', 'datasets'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


CELLS = st.text("ab7é語 ,;|\t\n\"'\\{", min_size=1, max_size=8).filter(str.strip)
TABLES = st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=5)


@given(TABLES, st.sampled_from(",;|"), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_quoted_cells_survive_any_separator_and_encoding(save, table, separator, encoding):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, quoting=csv.QUOTE_ALL).writerows([COLUMNS, *table])
    assert pairs(save("any.csv", text.getvalue().encode(encoding))) == table


@given(TABLES, st.booleans(), st.sampled_from([None, 2]))
def test_json_text_survives_exactly(save, table, escaped, indent):
    records = [dict(zip(COLUMNS, pair, strict=True)) for pair in table]
    assert pairs(save("any.json", json.dumps(records, ensure_ascii=escaped, indent=indent))) == table
