"""Profiles as data, against llvm-profdata."""

import re
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mlinline import MlinlineError
from mlinline.profile import data, editing, speed, text
from mlinline.profile.text import Profile, Record

NAMES = st.from_regex(r"([a-zé /]{1,6}\.c;)?[a-z_][a-z0-9_.]{0,4}", fullmatch=True).map(str.strip)
COUNTS = st.lists(st.integers(0, 20) | st.integers(0, 2**50), min_size=1, max_size=6).map(tuple)
SITES = st.lists(
    st.dictionaries(NAMES, st.integers(1, 99), max_size=3).map(lambda d: tuple(d.items())),
    min_size=1,
    max_size=2,
)
RECORDS = st.builds(
    Record,
    NAMES,
    st.integers(0, 3),
    COUNTS,
    st.lists(st.integers(0, 255), max_size=2).map(tuple),
    st.just(()) | SITES.map(lambda sites: ((0, tuple(sites)),)),
)
PROFILES = st.builds(
    Profile,
    st.just((":ir", ":temporal_prof_traces")),
    st.lists(RECORDS, min_size=1, max_size=12, unique_by=lambda r: (r.name, r.hash)).map(tuple),
    st.lists(st.tuples(st.integers(1, 9), st.lists(NAMES, min_size=1).map(tuple))).map(tuple),
    st.just(100),
)

RICH = Profile(
    (":ir", ":temporal_prof_traces"),
    (
        Record(
            "main",
            7,
            (1, 900),
            (5, 0),
            ((0, ((("src/a.c;f", 8), ("g", 1)),)), (1, ((("16", 3),), ()))),
        ),
        Record("src/a.c;f", 1, (100, 50)),
        Record("g", 2, (3, 0)),
        Record("g", 3, (4,)),
    ),
    tuple((weight, ("main", "src/a.c;f", "g")) for weight in range(1, 151)),
    150,
)


def summary(toolchain, path):
    argv = [toolchain.tool("llvm-profdata"), "show", "--detailed-summary", path]
    said = subprocess.run(argv, capture_output=True, text=True, check=True).stdout
    return re.findall(r"count >= (\d+) account for ([\d.]+)", said)


@given(PROFILES)
def test_text_survives_writing_and_reading(profile):
    assert text.parse(text.write(profile).replace("\n", "\r\n")) == profile


@given(PROFILES, st.data())
def test_damaged_text_is_read_or_refused_by_line(profile, draws):
    lines = text.write(profile).split("\n")
    lines[draws.draw(st.integers(0, len(lines) - 1))] = draws.draw(
        st.text("0123456789:$x-#", max_size=25)
    )
    try:
        read = text.parse("\n".join(lines))
    except ValueError as error:
        assert re.match(r"line \d+|it ends", str(error))
    else:
        assert text.parse(text.write(read)).records == read.records


@settings(max_examples=30)
@given(PROFILES)
def test_the_cold_threshold_is_llvms(toolchain, tmp_path, profile):
    data.save(replace(profile, traces=()), tmp_path / "profile", toolchain)
    theirs = summary(toolchain, tmp_path / "profile")
    assert len(theirs) == len(data.CUTOFFS)
    assert [data.cold_threshold(profile, float(share)) for _, share in theirs] == [
        int(n) for n, _ in theirs
    ]


def test_an_indexed_profile_keeps_everything(toolchain, tmp_path):
    data.save(RICH, tmp_path / "a,b", toolchain)
    read = data.load(tmp_path / "a,b", toolchain)
    assert (set(read.records), read.traces, read.stream_size) == (
        set(RICH.records),
        RICH.traces,
        150,
    )


def test_mapping_keeps_the_summary(cli, toolchain, tmp_path):
    benchmark = [Record("bench/../src/a.c;f", 1, (0, 0)), Record("b/a.c;f", 1, (0, 0))]
    benchmark += [
        Record("g", 3, (0,)),
        Record("main", 8, (1, 1)),
        Record("__mlinline_unmatched_0", 0, (0,)),
    ]
    files = [tmp_path / name for name in ("production", "benchmark.proftext", "mapped")]
    data.save(RICH, files[0], toolchain)
    data.save(Profile((":ir",), tuple(benchmark)), files[1], toolchain)
    result = cli.json("profile", "map", *files[:2], "--out", files[2])
    assert result["matched"] == ["bench/../src/a.c;f", "g"]
    assert {row["reason"] for row in result["unmatched"]} == {"its hash differs"}
    assert summary(toolchain, files[2]) == summary(toolchain, files[0])

    mapped = data.load(files[2], toolchain)
    assert len({record.name for record in (*mapped.records, benchmark[-1])}) == 5
    main = next(record for record in mapped.records if record.bitmap)
    assert main.values[0][1][0][0] == ("bench/../src/a.c;f", 8)
    assert mapped.traces[0] == (1, (main.name, "bench/../src/a.c;f", "g"))
    assert "is an input" in cli.refusal("profile", "map", *files[:2], "--out", files[0])


def test_a_supplement_scales_and_says_what_it_left_out():
    workload = [
        Record("/other/src/a.c;f", 1, (10**9, 1)),
        Record("g", 2, (0, 7)),
        Record("g", 3, (1, 1)),
        Record("main", 8, (1, 1)),
        *(
            Record(name, 0, (n,))
            for name, n in (("new", 1), ("small", 1), ("gone", 1), ("idle", 0))
        ),
        Record("unwanted", 0, (1,)),
    ]
    is_small = {record.name: record.name == "small" for record in workload if record.name != "gone"}
    edit = editing.supplement(
        RICH, Profile((":ir",), tuple(workload)), "unwanted".__ne__, is_small, 200
    )
    assert [record.counts for record in edit.profile.records] == [
        (1, 900),
        (300, 51),
        (3, 200),
        (4,),
    ]
    assert (edit.profile.records[0], edit.profile.traces) == (RICH.records[0], RICH.traces)
    expected = ["counters differs", "hash differs", "not in", "for size", "inlined", "never ran"]
    assert all(part in why for part, (_, why) in zip(expected, edit.left_out, strict=True))


def test_an_ambiguous_module_needs_its_prefix():
    two = Profile((":ir",), (Record("x/a.c;f", 1, (1,)), Record("y/a.c;f", 1, (1,))))
    one = Profile((":ir",), (Record("z/a.c;f", 1, (5,)),))
    with pytest.raises(MlinlineError, match=r"(?s)no function matches.*--map-prefix"):
        editing.project(one, two)
    assert editing.project(one, two, ["z/=y/"]).taken == ["y/a.c;f"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b":ir\n", "empty"),
        (b":ir\nf\n1\n1\n0\n", "all its counts are 0"),
        (b"f\n1\n1\n5\n", "front-end"),
        (b":ir\nf\n1\n2\n5\nx\n", "line 6"),
        (b"\xfflprofi\x81\0\0\0", "cannot read"),
    ],
)
def test_bad_profiles(cli, tmp_path, content, cause):
    (tmp_path / "profile").write_bytes(content)
    assert cause in cli.refusal("flags", "--profile", tmp_path / "profile")


@pytest.mark.parametrize(
    ("factor", "noise", "tail", "verdicts"),
    [
        (1.0, 0.002, 1, ["within", "within"]),
        (1.1, 0.002, 1, ["slower", "slower"]),
        (1.0, 0.002, 2, ["within", "slower"]),
        (1.03, 0.1, 1, ["undecided", "undecided"]),
    ],
)
def test_the_speed_verdict(factor, noise, tail, verdicts):
    before, after = np.random.default_rng(1).normal(1, noise, (2, 40))
    after[::4] *= tail
    assert [row.verdict for row in speed.compare("w", before, factor * after, 3)] == verdicts


def test_the_hottest_loop_stays_fast_though_its_count_is_the_threshold(cli, toolchain, tree):
    text = "void hot(char *p, int n) { for (int i = 0; i < n; i++) p[i] = p[i] * 5 + 1; }\n"
    tree.write({"hot.c": f"{text}int rare(int n) {{ return n + 1; }}"})
    text = "void hot(char *, int); int rare(int); char p[7001];\n"
    text += "int main(void) { for (int i = 0; i < 77; i++) hot(p, 7001); return rare(-1); }"
    tree.write({"main.c": text})
    clang = [toolchain.clang, "-O2"]
    tree.run(*clang, "-fprofile-generate", "hot.c", "main.c")
    tree.run("./a.out", env={"LLVM_PROFILE_FILE": "raw"})
    flags = cli("flags", "--profile", tree.root / "raw").stdout.split()
    made = tree.run(*clang, *flags, "-S", "-emit-llvm", "hot.c", "-o", "-")
    small = re.findall(r"; Function Attrs: .*minsize.*\ndefine .*@(\w+)", made)
    assert small == ["rare"]
