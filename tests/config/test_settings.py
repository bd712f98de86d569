import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from maskfront.config.settings import NearbyPath, Settings, parse_yaml, read_yaml
from maskfront.errors import UserError

YAML = "name: café\nbudget:\n  hours: 1e-3\n  blocks:\n    - 16\n    - 32\n"
DATA = {"name": "café", "budget": {"hours": 0.001, "blocks": [16, 32]}}
JSON = json.dumps(DATA, indent="\t")


class Budget(Settings):
    hours: float = 1
    blocks: tuple[int, ...] = ()


class Spec(Settings):
    name: NearbyPath
    budget: Budget = Budget()


@pytest.fixture
def read(tmp_path):
    def save_and_read(contents):
        (tmp_path / "spec.yaml").write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return read_yaml(tmp_path / "spec.yaml")

    return save_and_read


AS_PEOPLE_SAVE_THEM = {
    "clean": YAML,
    "byte-order mark": YAML.encode("utf-8-sig"),
    "UTF-16 from Windows": YAML.replace("\n", "\r\n").encode("utf-16"),
    "tab indents": YAML.replace("  ", "\t"),
    "tabs after colons": YAML.replace(": ", ":\t"),
    "no-break spaces": YAML.replace(" ", "\xa0"),
    "fenced": f"```yaml\n{YAML}```",
    "JSON with tabs": JSON,
    "JSON with a comment": "// The budget.\n" + JSON,
}


@pytest.mark.parametrize("form", AS_PEOPLE_SAVE_THEM)
def test_specs_as_people_save_them_give_the_clean_result(read, form):
    assert read(AS_PEOPLE_SAVE_THEM[form]).data == DATA


def test_a_windows_code_page_is_read_with_a_warning(read):
    with pytest.warns(UserWarning, match="Windows-1252"):
        assert read(YAML.encode("cp1252")).data == DATA


def test_scalars_mean_what_they_seem_to():
    parsed = parse_yaml("[1e-3, 1_000, 007, no, 2024-01-02, 1:30, True, ~]", "--set").data
    assert parsed == [0.001, 1000, "007", "no", "2024-01-02", "1:30", True, None]


ALIAS_BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(30))
REFUSED = {
    "empty": ("# Nothing yet.\n", "is empty"),
    "a key twice": (YAML + "name: tea\n", r"line 7: the key 'name' is given twice \(first on line 1\)"),
    "a JSON key twice": ('{"a": {"b": 1,\n"b": 2}}', "line 2: the key 'b' is given twice"),
    "a tab of unknown width": ("a:\n    b:\n\tc: 1\n", "line 3.*Indent with spaces"),
    "a Windows path": ('name: "C:\\data"', "line 1.*single quotes"),
    "an open bracket": ("a: [1, 2\nb: 3\n", "line 2.*from line 1"),
    "two documents": ("a: 1\n---\na: 2\n", "Keep one document"),
    "a list as a key": ("? [a]\n: 1\n", "a key should be a plain name"),
    "a Python object": ("a: !!python/name:print", "could not determine a constructor"),
    "a wrong tag": ("a: !!bool perhaps", "not readable as YAML"),
    "half a character": ('a: "\\ud83d"', "not readable as YAML"),
    "deep": ("[" * 40 + "]" * 40, "more than 32 levels"),
    "deeper": ("- " * 5000, "more than 32 levels"),
    "a loop": ("&a [*a]", "more than 32 levels"),
    "an alias bomb": (ALIAS_BOMB, "20,000 values"),
    "large": ("#" * (2 << 20), "limit of 1 MiB"),
}


@pytest.mark.parametrize("fault", REFUSED)
def test_a_doubtful_spec_is_refused_with_the_cause(read, fault):
    contents, message = REFUSED[fault]
    with pytest.raises(UserError, match=rf"spec\.yaml.*{message}"):
        read(contents)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("hours", "huors", "line 3: budget.huors: unknown key 'huors'. Did you mean 'hours'"),
        ("32", "many", "line 6: budget.blocks.1: should be a valid integer"),
        ("1e-3", "true", "line 3: budget.hours: true or false makes no sense"),
        ("name: café", "", "name: this key is required"),
    ],
)
def test_a_wrong_setting_is_blamed_on_its_line(read, old, new, message):
    with pytest.raises(UserError, match=message):
        read(YAML.replace(old, new)).parse_as(Spec)


def test_an_override_replaces_one_key_and_takes_its_blame(read):
    document = read(YAML)
    document.override("budget.hours=2")
    assert document.parse_as(Spec).budget == Budget(hours=2, blocks=(16, 32))
    document.override("budget.hours=soon")
    with pytest.raises(UserError, match=r"^--set budget\.hours=soon"):
        document.parse_as(Spec)
    with pytest.raises(UserError, match="should be a mapping"):
        read("- a").override("name=b")


def test_a_path_is_found_beside_the_spec(read, tmp_path):
    (tmp_path / "items.csv").touch()
    assert read("name: items.csv").parse_as(Spec).name == str((tmp_path / "items.csv").resolve())
    assert read("name: owner/set").parse_as(Spec).name == "owner/set"


SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False)
VALUES = st.recursive(SCALARS | st.text('a: #\t\n"\\/é😀'), st.lists, max_leaves=8)


@given(st.dictionaries(st.text("ab é", max_size=4), VALUES), st.sampled_from([None, "\t"]))
def test_json_reads_as_json(data, indent):
    assert parse_yaml(json.dumps(data, indent=indent), "spec").data == data
