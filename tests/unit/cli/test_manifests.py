"""Files as people save them."""

import codecs
import gzip
import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from readygate_cli.manifests import UnreadableError, find_sources, read_documents
from readygate_cli.manifests.parsers import parse
from tests.harness import objects

OBJECTS = [objects.rule("gpu", selector={"pool": "gpu"}), objects.signal("run", "a", message="größer 😀")]
FIRST, SECOND = (yaml.safe_dump(each, allow_unicode=True) for each in OBJECTS)
CLEAN = f"{FIRST}---\n{SECOND}"
AS_LIST = {"apiVersion": "v1", "kind": "List", "items": OBJECTS}
WINDOWS = CLEAN.replace("\n", "\r\n")

SAVED = {
    "CRLF": WINDOWS.encode(),
    "BOM": CLEAN.encode("utf-8-sig"),
    "files with BOMs, joined": FIRST.encode("utf-8-sig") + b"---\n" + SECOND.encode("utf-8-sig"),
    "PowerShell": codecs.BOM_UTF16_LE + WINDOWS.encode("utf-16-le"),
    "UTF-16 big-endian": codecs.BOM_UTF16_BE + CLEAN.encode("utf-16-be"),
    "UTF-16 without BOM": CLEAN.encode("utf-16-le"),
    "UTF-32": CLEAN.encode("utf-32"),
    "Latin-1 comment": "# café\n".encode("latin-1") + CLEAN.encode(),
    "empty documents": f"---\n# nothing\n---\n{FIRST}---\n---\n{SECOND}...\n---\n".encode(),
    "YAML List": yaml.safe_dump(AS_LIST).encode(),
    "flow style": yaml.safe_dump(AS_LIST, default_flow_style=True).encode(),
    "JSON List": json.dumps(AS_LIST, indent="\t").encode(),
    "JSON List in UTF-16": json.dumps(AS_LIST).encode("utf-16"),
    "JSON array": json.dumps(OBJECTS).encode(),
    "JSON stream": "\n".join(map(json.dumps, OBJECTS)).encode(),
    "JSON between dashes": "\n---\n".join(json.dumps(each, ensure_ascii=False) for each in OBJECTS).encode(),
    "nested List": json.dumps(AS_LIST | {"items": [AS_LIST, AS_LIST | {"items": None}]}).encode(),
}


def read(tmp_path, data, **options):
    (tmp_path / "file").write_bytes(data)
    return read_documents(find_sources([str(tmp_path / "file")])[0], **options)


@pytest.mark.parametrize("way", SAVED)
def test_every_way_of_saving_gives_the_same_objects(tmp_path, way):
    assert [(each.number, each.body) for each in read(tmp_path, SAVED[way])] == list(enumerate(OBJECTS, 1))


def test_the_items_of_a_typed_list_get_its_kind(tmp_path):
    (node,) = read(tmp_path, b'{"apiVersion": "v1", "kind": "NodeList", "items": [{"metadata": {"name": "a"}}]}')
    assert (node.api_version, node.kind, node.name) == ("v1", "Node", "a")


def test_a_folder_gives_its_manifests_once_and_in_order(tmp_path):
    for name in ("b.YML", "a.yaml", "deep/c.json", "notes.txt", ".git/d.yaml", "._a.yaml"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    sources = find_sources([str(tmp_path), str(tmp_path / "a.yaml")])
    assert [source.path.name for source in sources] == ["a.yaml", "b.YML", "c.json"]


@pytest.mark.parametrize(
    ("word", "value"),
    [
        *[("True", True), ("y", True), ("Off", False), ("~", None), ("'True'", "True"), ("!!str 1", "1")],
        *[("1e3", 1000.0), ("010", 8), ("0x1F", 31), ("1_000", 1000), ("1.10", 1.1), ("-5", -5)],
        *[(text, text) for text in ("1:30", "2027-01-01T00:00:00Z", "2027-01-01", "1.2.3", "30%", "=", "1e999")],
    ],
)
def test_words_mean_what_they_do_to_kubectl(word, value):
    (document,) = parse(f"key: {word}", "file")
    assert (type(document["key"]), document["key"]) == (type(value), value)


def test_half_a_surrogate_pair_is_replaced():
    assert parse(r'["\ud83d", "\ud83d\ude00", "\\ud83d"]', "file") == [["\ufffd", "😀", r"\ud83d"]]


def test_anchors_and_merges_work():
    text = "a: &base {x: 1, z: 2}\nb: {<<: *base, z: 3}\nc: [*base]"
    assert parse(text, "file") == [{"a": {"x": 1, "z": 2}, "b": {"x": 1, "z": 3}, "c": [{"x": 1, "z": 2}]}]


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-(10**9), 10**9) | st.text(st.characters(codec="ascii"), max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("abc", max_size=2), inner, max_size=3),
)


@given(VALUES)
@settings(max_examples=100, derandomize=True, deadline=None)
def test_what_a_yaml_writer_wrote_is_read_back(value):
    assert parse(yaml.safe_dump({"key": value}, default_style='"'), "file") == [{"key": value}]


BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(30))
REFUSED = {
    "aliases expand past": BOMB.encode(),
    "refers to no finished anchor": b"a: &a [*a]",
    "nested more than 100": b"- " * 200,
    "nest(ed|ing)": b"[" * 200_000,
    "file:2: .* indent with spaces": b"a:\n\tb: 1",
    "file:2: is not valid JSON": b'{"a": 1,\n "b": }}',
    "render it first": b"name: {{ .Values.name }}",
    "compressed": gzip.compress(CLEAN.encode()),
    "control characters": b"kind: \x00\x01",
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_refusal_names_its_cause(tmp_path, cause):
    with pytest.raises(UnreadableError, match=cause):
        read(tmp_path, REFUSED[cause])


def test_a_file_over_the_limit_is_refused(tmp_path):
    with pytest.raises(UnreadableError, match="over the limit of 1 MiB"):
        read(tmp_path, b"#" * (2**20 + 1), limit=2**20)
