"""What counts as a difference, on several targets, and the baseline as a stored format."""

import contextlib
import gzip
import json
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlinline import MlinlineError
from mlinline.diff import baseline, compare, listing
from mlinline.flows import generators
from mlinline.toolchain import Context

TARGETS = [
    "x86_64-linux-gnu",
    "aarch64-linux-gnu",
    "thumbv7em-none-eabi",
    "riscv32-unknown-elf",
    "arm64-apple-macosx",
    "x86_64-apple-macosx",
    "x86_64-pc-windows-msvc",
]

# `later` has branches, a jump table, a constant and a handler, whose labels count from `first`.
PROGRAM = """
extern "C" {
void use(const char *, double);
int first(int x) { FIRST; return x; }
int later(int x, double y) {
  try { use("# @ ; // \\" text", y * 1.2345); } catch (...) { use("caught", y); }
  switch (x) {
  case 0: use("a", 1); break; case 1: return 7; case 2: use("c", y); return 9;
  case 3: use("d", y + y); break; case 4: use(0, y); use(0, 2); break; case 5: return x * x;
  }
  return 0;
}
void report() { use(__FILE__, 0); use("Built " __DATE__ " " __TIME__, 0); use(__TIMESTAMP__, 0); }
}
"""
PLAIN = {"a.cpp": PROGRAM.replace("FIRST", "")}


@pytest.fixture
def differences(toolchain, tmp_path):
    def between(old, new):
        generator = generators.choose(Context())
        recorded = baseline.record(old, generator, tmp_path / "baseline", jobs=1)
        found = compare.compare(new, generator, recorded, jobs=1)
        assert found.modules == 1
        return [part for each in found.differences for part in each.functions]

    return between


@pytest.mark.parametrize("target", TARGETS)
def test_only_the_function_that_changed_is_named(corpus_of, differences, target):
    grown = PROGRAM.replace("FIRST", "try { while (x--) use(0, x * 2.5); } catch (int) {}")
    flags = f"--target={target}", "-mno-outline"  # The outliner really would change others.
    parts = differences(corpus_of("old", PLAIN, *flags), corpus_of("new", {"a.cpp": grown}, *flags))
    (first,) = [part for part in parts if part.name != listing.REST]
    assert first.name.lstrip("_") == "first"
    assert 0 < first.baseline_bytes < 12 < first.current_bytes < 300
    assert any(line.startswith("+") and "use" in line for line in first.diff("a.cpp"))


@pytest.mark.parametrize("target", TARGETS)
def test_paths_times_and_debug_information_cause_no_alarm(
    corpus_of, differences, target, monkeypatch
):
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "100000")
    old = corpus_of("here", PLAIN, f"--target={target}", "-g")
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "1700000000")
    lower = {"a.cpp": "\n\n" + PLAIN["a.cpp"]}
    assert not differences(old, corpus_of("somewhere élse-2.0", lower, f"--target={target}", "-g"))


@pytest.mark.parametrize(
    ("before", "after", "name"),
    [
        ('// \\" text', '// \\" test', listing.REST),
        ("1.2345", "1.2346", "later"),
        ("case 5", "case 6", "later"),
        ("int first", "[[gnu::weak]] int first", "first"),
    ],
)
def test_a_change_of_the_same_size_is_found(corpus_of, differences, before, after, name):
    changed = {"a.cpp": PLAIN["a.cpp"].replace(before, after)}
    parts = differences(corpus_of("old", PLAIN), corpus_of("new", changed))
    assert [part.name for part in parts] == [name]


def test_another_order_of_functions_is_found(corpus_of, differences):
    f, g = "int f(void) { return 1; }", "int g(void) { return 2; }"
    parts = differences(corpus_of("old", {"a.c": f + g}), corpus_of("new", {"a.c": g + f}))
    assert [part.name for part in parts] == [compare.ORDER]


@given(
    st.lists(
        st.text('.L_f01:" \t\\#,', max_size=12)
        | st.sampled_from(
            ["# -- Begin function f", "# -- End function", ".section .debug_info", ".text", "f:"]
        )
    )
)
def test_any_text_splits(lines):
    assert listing.REST in listing.split("\n".join(lines))


@pytest.fixture
def sample(data, tmp_path):
    return shutil.copytree(data / "formats/baseline-1", tmp_path / "sample")


def test_a_version_1_baseline_still_compares(sample, corpus_of, toolchain):
    corpus = corpus_of("c", {"one.c": "int one(void) { return 1; }"}, "--target=x86_64-linux-gnu")
    stored = baseline.Baseline.load(sample)
    assert stored.code("one.c").function_bytes == (("one", 4),)
    found = compare.compare(corpus, generators.choose(Context()), stored, jobs=1)
    assert (found.modules, found.differences) == (1, [])


def test_a_newer_or_altered_baseline_is_refused(sample):
    next(sample.glob("*.gz")).write_bytes(gzip.compress(b"retq"))
    with pytest.raises(MlinlineError, match=r"checksum of one\.c"):
        baseline.Baseline.load(sample).code("one.c")
    (sample / baseline.INDEX).write_text('{"mlinline_baseline_format": 2}')
    with pytest.raises(MlinlineError, match="baseline format 2"):
        baseline.Baseline.load(sample)


JSON = st.recursive(
    st.none() | st.floats() | st.integers() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner),
    max_leaves=4,
)


@given(st.sampled_from(["modules", "assembly", "text_bytes", "function_bytes", "failure"]), JSON)
def test_a_damaged_index_is_refused_or_harmless(data, sample, key, value):
    index = json.loads((data / "formats/baseline-1" / baseline.INDEX).read_text())
    (index if key in index else index["modules"]["one.c"])[key] = value
    (sample / baseline.INDEX).write_text(json.dumps(index))
    with contextlib.suppress(MlinlineError):
        stored = baseline.Baseline.load(sample)
        assert all("one:" in stored.code(name).assembly for name in stored.modules)
