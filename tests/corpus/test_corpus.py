import json
import shlex
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlinline import MlinlineError
from mlinline.corpus import database, store

CALLS = (
    "static int twice(int x) { return 2 * x; }\nint f(int x) { return twice(x) + twice(x * x); }"
)


def project(folder, commands, source=CALLS):
    folder.mkdir(exist_ok=True)
    (folder / "a.c").write_text(source)
    rows = [{"directory": str(folder), "file": file, "command": line} for file, line in commands]
    (folder / "compile_commands.json").write_text(json.dumps(rows))
    return folder


def test_the_layout_is_mlgos(demo_corpus):
    description = json.loads((demo_corpus / "corpus_description.json").read_text())
    assert description["has_thinlto"] is False
    assert len(description["modules"]) == 6
    for name in description["modules"]:
        assert (demo_corpus / f"{name}.bc").read_bytes().startswith(b"BC\xc0\xde")
        words = (demo_corpus / f"{name}.cmd").read_text().split("\0")
        assert words[0] == "-cc1" and "-Oz" in words and "-o" not in words


def test_it_leaves_the_tree_alone_and_outlives_it(cli, tmp_path):
    line = (
        "ccache cc -O2 -Oz -g -gsplit-dwarf -MD -MF a.d -include 'ü b.h' -save-temps -c a.c -o a.o"
    )
    tree = project(tmp_path / "my tree", [("a.c", line)])
    (tree / "ü b.h").write_text("")
    before = sorted(tree.iterdir())
    digest = cli.json("corpus", tree, "--out", tmp_path / "corpus")["digest"]
    assert sorted(tree.iterdir()) == before

    shutil.rmtree(tree)
    moved = (tmp_path / "corpus").rename(tmp_path / "moved")
    assert store.load(moved).digest == digest
    assert cli.json("trace", moved, "--out", tmp_path / "trace.npz")["decisions"] == 2


def test_every_skipped_entry_is_counted_by_cause(cli, tmp_path):
    commands = [
        ("a.c", "cc -Oz -c a.c"),
        ("a.c", "cc -O2 -DAGAIN -c a.c"),
        ("a.c", "cc -c a.c"),
        ("a.c", "cc -Oz -Dx=+ -c a.c"),
        ("a.c", "cc -Oz -c a.c -include"),
        ("b.S", "cc -Oz -c b.S"),
        ("gone.c", "cc -Oz -c gone.c"),
    ]
    tree = project(tmp_path / "tree", commands)
    (tree / "b.S").write_text("nop\n")
    done = cli("corpus", tree, "--out", tmp_path / "corpus", "--json")
    assert json.loads(done.stdout)["skipped"] == {
        "not optimised": 1,
        "does not compile": 1,
        "Clang rejects the command": 1,
        "not C or C++": 1,
        "source file missing": 1,
    }
    assert "have -O2, which a policy leaves alone" in done.stderr
    assert [module.name for module in store.load(tmp_path / "corpus").modules] == ["a.c", "a.c~2"]


def test_awkward_text_reaches_clang_as_it_is(cli, tmp_path):
    tree = project(tmp_path / "tree", [], source='_Static_assert(sizeof(TEXT) == 7, "");' + CALLS)
    words = ["cc", "-Oz", "-c", "a.c", '-DTEXT="$ü\\\\\\" "', "-Ione\ntwo"]
    rows = [{"directory": ".", "file": "a.c", "arguments": a} for a in (words, [*words, "\0"])]
    (tree / "compile_commands.json").write_text(json.dumps(rows))
    ascii_locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    made = cli.json("corpus", tree, "--out", tmp_path / "corpus", env=ascii_locale)
    assert (made["modules"], made["skipped"]) == (1, {"Clang rejects the command": 1})


def test_combining_keeps_programs_apart(cli, demo_corpus, tmp_path):
    tree = project(tmp_path / "tree", [("a.c", "cc -Oz -c a.c")])
    flags = "--link-flags=-static -Wl,--gc-sections,--icf=all"
    cli("corpus", demo_corpus, tree, flags, "--out", tmp_path / "both")
    demo, other = store.load(tmp_path / "both").programs
    assert len(demo.modules) == 6 and demo.link == store.load(demo_corpus).programs[0].link
    assert (len(other.modules), other.link) == (1, store.Link(gc_sections=True, icf=True))


def test_bad_input_is_refused_and_loses_nothing(cli, demo_corpus, tmp_path):
    out = shutil.copytree(demo_corpus, tmp_path / "corpus")
    assert "no compilation database" in cli.refusal("corpus", tmp_path, "--out", out)
    tree = project(tmp_path / "tree", [("a.c", "cc -Oz -c a.c")], source="not C")
    assert "does not compile" in cli.refusal("corpus", tree, "--out", out)
    assert "is not a corpus" in cli.refusal("corpus", demo_corpus, "--out", tree)
    assert store.load(out).digest == store.load(demo_corpus).digest
    assert sorted(path.name for path in tmp_path.iterdir()) == ["corpus", "tree"]


@pytest.mark.parametrize("stage", ["trace", "train", "tune"])
def test_a_corpus_without_calls_is_refused(cli, tmp_path, stage):
    tree = project(tmp_path / "tree", [("a.c", "cc -Oz -c a.c")], source="int x = 1;")
    cli("corpus", tree, "--out", tmp_path / "corpus")
    assert "no call site" in cli.refusal(stage, tmp_path / "corpus", "--out", tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("description", "cause"),
    [
        ("{", "damaged"),
        ("[]", "damaged"),
        ('{"modules": []}', "no modules"),
        ('{"modules": ["gone"]}', "gone.bc is missing"),
        ('{"modules": ["../a"]}', "outside its folder"),
        ('{"modules": ["a"]}', "Upgrade mlinline"),
    ],
)
def test_a_damaged_corpus_is_named(tmp_path, description, cause):
    (tmp_path / "corpus_description.json").write_text(description)
    if "Upgrade" in cause:
        (tmp_path / "mlinline.json").write_text('{"format_version": 4}')
    with pytest.raises(MlinlineError, match=cause):
        store.load(tmp_path)


def test_format_1_still_opens(cli, data, tmp_path):
    assert cli.json("trace", data / "formats/corpus-1", "--out", tmp_path / "new")["decisions"] == 2
    assert cli.json("warmstart", data / "formats/trace-1.npz", "--clone", "--out", tmp_path / "p")[
        "agreement"
    ] == pytest.approx(1)


@given(st.lists(st.text(min_size=1), min_size=1), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_command_and_arguments_mean_the_same(tmp_path, words, encoding):
    forms = ({"arguments": words}, {"command": shlex.join(words)})
    rows = [{"directory": ".", "file": "a.c", **form} for form in forms]
    (tmp_path / "db").write_bytes(json.dumps(rows, ensure_ascii=False).encode(encoding))
    entries = database.read(tmp_path / "db")
    assert [entry.argv() for entry in entries] == [words, words]
    assert entries[0].source == tmp_path / "a.c"


_KEYS = st.sampled_from(["directory", "file", "command", "arguments"])


@given(st.recursive(st.none() | st.text(), lambda x: st.lists(x) | st.dictionaries(_KEYS, x)))
def test_any_json_is_read_whole_or_refused(tmp_path, value):
    (tmp_path / "db").write_text(json.dumps(value))
    try:
        assert len(database.read(tmp_path / "db")) == len(value)
    except MlinlineError as error:
        assert "is not a compilation database" in str(error)
