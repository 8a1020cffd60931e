"""Properties from the command line and from files."""

import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from recipe_lite import property_input
from recipe_lite.errors import UsageError

EXPECTED = {
    "revision": "0123456",
    "num_rounds": 3,
    "gain": 1.5,
    "verbose": True,
    "flags": ["no", "1.10", "é"],
    "limits": {"a": 1},
    "order": {"size": "LARGE", "wait": "2s"},
}
YAML = """\
# Nothing here has quotes, and nothing is guessed.
revision: 0123456
num_rounds: 3
gain: 1.5
verbose: yes
flags: [no, 1.10, é]
limits: {a: 1}
url:
order:
  <<: {size: SMALL, wait: 2s}
  size: LARGE
"""
quick = settings(derandomize=True, max_examples=200, deadline=None, database=None)


def received(repo, *arguments, stdin=""):
    return json.loads(repo("run", *arguments, stdin=stdin).stdout)


def test_pairs_take_their_type_from_the_proto_and_override_the_rest(shared_sample):
    pairs = ["revision=0123456", "num_rounds=3", "gain=1.5", "verbose=True"]
    others = ["--properties", json.dumps(EXPECTED | {"revision": "old", "num_rounds": 9})]
    assert received(shared_sample, "options", *pairs[:2], *others, *pairs[2:]) == EXPECTED
    assert received(shared_sample, "options", "revision=1e5", 'flags=["a=b"]', 'url="q"') == {
        "revision": "1e5",
        "flags": ["a=b"],
        "url": "q",
    }


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("p.json", json.dumps(EXPECTED, indent="\t").encode()),
        ("p.json", json.dumps(EXPECTED, ensure_ascii=False).encode("utf-16")),
        ("p.yaml", YAML.encode()),
        ("p.yml", YAML.replace("\n", "\r\n").encode("utf-8-sig")),
    ],
    ids=["json", "powershell", "yaml", "notepad"],
)
def test_files(shared_sample, name, data):
    (shared_sample.root / name).write_bytes(data)
    assert received(shared_sample, "--properties-file", name, "options") == EXPECTED


def test_standard_input(shared_sample):
    assert received(shared_sample, "--properties-file", "-", "options", stdin=YAML) == EXPECTED


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["num_round=3"], "options has no property 'num_round'; did you mean 'num_rounds'?"),
        (["num_rounds=many"], "'num_rounds' takes a whole number of at most 32 bits, not many"),
        (["num_rounds=1.5"], "'num_rounds' takes a whole number"),
        (["gain=1,5"], "'gain' takes a number, not 1,5"),
        (["gain=NaN"], "'gain' takes a number"),
        (["gain=true"], "'gain' takes a number"),
        (["verbose=2"], "'verbose' takes true or false, not 2"),
        (["flags=[a,b]"], """(in a shell: 'flags=["one", "two"]'), not [a,b]"""),
        (["flags=[1]"], "'flags[0]' takes text in quotes, not 1"),
        (['limits={"a": "x"}'], "'limits.a' takes a whole number"),
        (['order={"size": 7}'], "'order.size' takes one of SMALL, LARGE, not 7"),
        (['order={"sise": 1}'], "'order' has no field 'sise'; did you mean 'size'?"),
        (['$sample/oven={"degree": 1}'], "did you mean 'degrees'?"),
        (["$sample/ovn={}"], "did you mean '$sample/oven'?"),
        (["url=a", "folder=b"], "do not go together"),
        (["num_rounds=1", "numRounds=2"], "are one property"),
        (["verbose"], "write key=value"),
        (["--properties-file", "absent.json"], "cannot read absent.json"),
    ],
)
def test_a_bad_property_gets_one_line_and_nothing_runs(shared_sample, arguments, message):
    error = shared_sample.error("run", "--workdir", "untouched", "options", *arguments)
    assert message in error
    assert error.count("\n") == 1
    assert not (shared_sample.root / "untouched").exists()


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("p.json", b'{"a": 1,\n"b"}', "not valid JSON: line 2"),
        ("p.json", b'{"a": 1, "a": 2}', "'a' is set twice"),
        ("p.yaml", b"a: 1\na: 2", "'a' is set twice"),
        ("p.yaml", b"a: 1\n\tb: 2", "line 2"),
        ("p.yaml", b"a: 1\n---\na: 2", "single document"),
        ("p.yaml", b"- a", "must map names to values"),
        ("p.yaml", b"", "must map names to values"),
        ("p.yaml", b"a: &a [*a]", "recursive"),
        ("p.yaml", b"a: caf\xe9", "save it as UTF-8"),
    ],
)
def test_bad_files(tmp_path, name, data, message):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(UsageError, match=message):
        property_input.read_file(str(tmp_path / name))


texts = st.recursive(
    st.text(min_size=1),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.from_regex(r"\A\w+\Z"), inner),
    max_leaves=6,
)


@quick
@given(texts)
def test_text_survives_both_formats(value):
    for text in json.dumps({"key": value}), yaml.safe_dump({"key": value}):
        assert property_input.parse_text(text, "input") == {"key": value}


@quick
@given(st.text(alphabet="ab1: \n\t-[]{},\"'&*!<?|#%\0é", max_size=24))
def test_any_text_is_a_mapping_or_a_usage_error(text):
    try:
        assert isinstance(property_input.parse_text(text, "input"), dict)
    except UsageError as error:
        assert str(error)
