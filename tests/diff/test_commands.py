"""`diff baseline` and `diff check`, as a user runs them."""

import pytest

from mlinline import Policy
from mlinline.aot import platforms
from mlinline.compile.rollout import Session
from mlinline.corpus import store
from mlinline.flows import generators

WITHOUT_RULES = {"MLINLINE_WITHOUT_RULES": "1"}  # A package's bare model knows none.
ONE, TWO = {"one.c": "int one(int x) { return x + 1; }"}, {"two.c": "int two(void) { return 2; }"}


@pytest.fixture(scope="module")
def bare_policy(demo_policy, tmp_path_factory):
    """The network that a package compiles, as a policy that the plugin follows too."""
    file = tmp_path_factory.mktemp("bare") / "policy"
    Policy.of(Policy.load(demo_policy).bare).save(file)
    return file


@pytest.fixture(scope="module")
def recorded(cli, demo_corpus, bare_policy, tmp_path_factory):
    out = tmp_path_factory.mktemp("diff") / "baseline"
    options = ["--out", out, "--policy", bare_policy]
    assert cli.json("diff", "baseline", demo_corpus, *options, env=WITHOUT_RULES)["modules"] == 6
    return out


@pytest.fixture(scope="module")
def compiled(cli, demo_policy, tmp_path_factory):
    out, host = tmp_path_factory.mktemp("compiled"), platforms.host_name()
    cli("generate", "--policy", demo_policy, "--out", out, "--platform", host)
    return out / host


def test_the_compiled_model_generates_the_trained_code(cli, demo_corpus, recorded, compiled):
    report = cli.json("diff", "check", demo_corpus, "--baseline", recorded, "--package", compiled)
    assert (report["identical"], report["modules"], report["differences"]) == (True, 6, [])


def test_clangs_own_channel_gives_the_plugins_objects(
    demo_corpus,
    demo_policy,
    bare_policy,
    compiled,
    context,
    compiler,
    tmp_path,
    unmarked,
    monkeypatch,
):
    toolchain = context.toolchain
    monkeypatch.setenv("MLINLINE_WITHOUT_RULES", "1")
    ways = {
        "plugin.o": generators.choose(context, bare_policy),
        "python.o": generators.choose(context, demo_policy, clang=str(toolchain.clang)),
        "package.o": generators.choose(context, package=compiled),
    }
    assert [bool(way.arguments) for way in ways.values()] == [True, False, False]
    for module in store.load(demo_corpus).modules:
        assert [way.run(module, name, tmp_path) for name, way in ways.items()] == ["", "", ""]
        assert len({unmarked(tmp_path / name) for name in ways}) == 1
    # The sizes that a baseline records are those that training saw.
    with Session.open(compiler, module) as session:
        trained = session.compile(Policy.load(demo_policy).bare).text_bytes
        assert ways["package.o"].code(module).text_bytes == trained


def test_plain_clang_differs_from_the_policy(cli, demo_corpus, recorded, tmp_path):
    check = ["diff", "check", demo_corpus, "--baseline", recorded]
    report = cli.json(*check, "--patch", tmp_path / "all.diff", code=1)
    assert not report["identical"] and report["current"]["inliner"] == "Clang's own"
    patch = (tmp_path / "all.diff").read_text()
    functions = [(each, part) for each in report["differences"] for part in each["functions"]]
    assert {"changed", "extra"} <= {part["status"] for _, part in functions}
    for each, part in functions:
        assert f"+++ current/{each['module']}: {part['name']}\n" in patch
        if part["status"] == "extra":
            assert part["baseline_bytes"] == 0 < part["current_bytes"]
    text = cli(*check, code=1).stdout
    growth = sum(each["current_bytes"] - each["baseline_bytes"] for each in report["differences"])
    assert "std::" in text and "\n@@ " in text and f"by {growth:+,} bytes" in text


def test_two_compilers_are_compared(cli, corpus_of, toolchain, tmp_path):
    corpus, other = corpus_of("c", ONE).root, tmp_path / "other-clang"
    other.write_text(
        '#!/bin/sh\n[ "$1" = -cc1 ] && set -- "$@" -mllvm -align-all-functions=6\n'
        f'exec "{toolchain.clang}" "$@"\n'
    )
    other.chmod(0o755)
    cli("diff", "baseline", corpus, "--out", tmp_path / "b", "--clang", other)
    check = ["diff", "check", corpus, "--baseline", tmp_path / "b"]
    assert "-  .p2align 6" in cli(*check, code=1).stdout
    cli(*check, "--clang-arg=-mllvm", "--clang-arg=-align-all-functions=6")


def test_a_missing_or_extra_module_is_a_difference(cli, corpus_of, tmp_path):
    cli("diff", "baseline", corpus_of("a", ONE).root, "--out", tmp_path / "baseline")
    check = ["diff", "check", corpus_of("b", TWO).root, "--baseline", tmp_path / "baseline"]
    found = [(each["module"], each["status"]) for each in cli.json(*check, code=1)["differences"]]
    assert found == [("two.c", "extra"), ("one.c", "missing")]


def test_a_module_that_does_not_compile_is_never_passed_over(cli, corpus_of, tmp_path):
    corpus, out = corpus_of("c", ONE | TWO).root, tmp_path / "b"
    cli("diff", "baseline", corpus, "--out", out)
    (corpus / "two.c.bc").write_text("not bitcode")
    (broken,) = cli.json("diff", "check", corpus, "--baseline", out, code=1)["differences"]
    assert broken["status"] == "broken" and "error" in broken["failure"]
    assert list(cli.json("diff", "baseline", corpus, "--out", out, "--force")["failing"]) == [
        "two.c"
    ]
    report = cli.json("diff", "check", corpus, "--baseline", out)
    assert (report["modules"], list(report["failing"])) == (1, ["two.c"])


def test_a_baseline_is_never_overwritten_unasked(cli, corpus_of, tmp_path):
    first, second, out = corpus_of("a", ONE).root, corpus_of("b", TWO).root, tmp_path / "out"
    cli("diff", "baseline", first, "--out", out)
    assert "add --force" in cli.refusal("diff", "baseline", second, "--out", out)
    failing = ["diff", "baseline", second, "--out", out, "--force", "--clang-arg=-no-such-flag"]
    assert "no module of" in cli.refusal(*failing)
    cli("diff", "check", first, "--baseline", out)
    cli("diff", "baseline", second, "--out", out, "--force")
    cli("diff", "check", second, "--baseline", out)
    assert "is not a baseline" in cli.refusal("diff", "baseline", first, "--out", second, "--force")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--policy=p", "--package=q"], "each name a model"),
        (["--package=absent"], "is not a package"),
        (["--clang=absent"], "is not a Clang that runs"),
        (["--baseline=absent"], "is not a baseline"),
    ],
)
def test_bad_input_is_refused(cli, demo_corpus, recorded, options, message):
    assert message in cli.refusal("diff", "check", demo_corpus, "--baseline", recorded, *options)


def test_the_channel_ends_with_a_clang_that_never_opens_it(cli, demo_corpus, recorded, compiled):
    check = ["diff", "check", demo_corpus, "--baseline", recorded, "--package", compiled]
    assert "-no-such-flag" in cli.refusal(*check, "--clang-arg=-no-such-flag")
