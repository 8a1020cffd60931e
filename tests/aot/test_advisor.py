"""The advisor that a package builds into LLVM.

Its sources are compiled against each installed LLVM, and loaded into that one's Clang and lld.
tests/checks/whole_llvm.py builds an LLVM with them.
"""

import re
import subprocess
from types import SimpleNamespace

import pytest
from safety.policies import NEVER, placed

from mlinline.aot import advisor, package, platforms
from mlinline.aot.advisor import Followed
from mlinline.compile import following
from mlinline.model import objectives, shipped
from mlinline.toolchain import llvm, plugin

OPTION = "-enable-ml-inliner=release"
SWITCH, IN_LINK = ["-mllvm", OPTION], [f"-Wl,-mllvm,{OPTION}"]
IR_OF = ("-S", "-emit-llvm", "-o-")
HAS_NO_LINK = {"ltos": [], "places_in": bool}
SOURCES = {
    "a.c": "int other(int); static int near(int x) { return x + 1; }\n"
    "int entry(int n) { return other(near(n)) + near(n * n); }",
    "b.c": "int far(int); int other(int n) { return far(n) * 3; }",
    "c.c": "int far(int n) { return n ^ 5; }",
}
# LLVM's own build makes this call. With $HIDE, it is an LLVM that lacks an option.
ENTRY = """
#include "MLInline.cpp"
extern "C" llvm::PassPluginLibraryInfo llvmGetPassPluginInfo() {
  [[maybe_unused]] static bool Once = // ThinLTO's threads all call this.
      getenv("HIDE") && llvm::cl::getRegisteredOptions().erase(getenv("HIDE"));
  return getMLInlinePluginInfo();
}
"""


@pytest.fixture(scope="module", params=["usual", "oldest"])
def release(request, toolchain):
    return toolchain if request.param == "usual" else llvm.find(request.getfixturevalue("llvm19"))


@pytest.fixture(scope="module")
def inside(release, tmp_path_factory):
    """The flags that stand for a toolchain that was built with a model's package."""
    top = tmp_path_factory.mktemp("advisor")

    def run(root, *words):
        folders = [f"-I{root / advisor.INCLUDE}", f"-I{root / advisor.FOLDER}"]
        others = [word for word in plugin.compile_flags(release) if word != f"-I{plugin.SOURCES}"]
        subprocess.run([release.clangxx, *folders, *others, "-Wall", "-Werror", *words], check=True)

    def flags(followed, compiled=None):
        root = top / f"{followed.digest}"
        for name, data in package.for_advisor(followed).items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_bytes(data)
        if not (code := top / "advisor.o").exists():
            (top / "entry.cpp").write_text(ENTRY)
            run(root, "-c", top / "entry.cpp", "-o", code)
        parts = [code, root / advisor.MODEL]
        if compiled:
            (root / package.HEADER).write_bytes((compiled / package.HEADER).read_bytes())
            parts.append(compiled / package.OBJECT)
        run(root, "-shared", *parts, "-o", library := root / "inside.so")
        return [f"-fpass-plugin={library}"], [f"-Wl,--load-pass-plugin={library}"]

    return flags


@pytest.fixture
def build(release, tree, unmarked):
    tree.write(SOURCES)

    def built(lto, compiles=(), link=(), without=(), level="-Oz", env=None):
        argv = [release.clang, level, f"-flto={lto}" if lto else "-fno-lto"]
        for name in SOURCES:
            given = [w for w in compiles if name not in without or w not in SWITCH]
            tree.run(*argv, *given, "-c", name, env=env)
        objects = [name.replace(".c", ".o") for name in SOURCES]
        linker = [
            "-fuse-ld=lld",
            "-nostdlib",
            "-static",
            "-Wl,-eentry,--gc-sections,--build-id=none",
        ]
        tree.run(*argv, *linker, *link, *objects, env=env)
        return unmarked(tree.root / "a.out")

    built.functions = lambda: set(tree.run(release.tool("llvm-nm"), "-j", "a.out").split())
    return built


def never(plan):
    return placed(NEVER, plan)


@pytest.mark.parametrize("plan", objectives.ALL, ids=lambda plan: plan.name)
def test_the_switch_in_the_compiles_gives_the_plugins_code_and_none_gives_plain_code(
    plan, release, inside, build, tree
):
    policy = never(plan)
    compiles, link = inside(Followed.of(policy))
    plain, objects = build(plan.lto), (tree.root / "a.o").read_bytes()
    assert build(plan.lto, compiles, link) == plain
    assert (tree.root / "a.o").read_bytes() == objects

    flags = following(release, policy)
    strip = ["-s"]  # ThinLTO names a local symbol by the hash of its file's bitcode.
    loaded = build(plan.lto, flags.compile, [*flags.link, *strip])
    assert build(plan.lto, [*compiles, *SWITCH], [*link, *strip]) == loaded
    assert loaded != build(plan.lto, (), strip)


@pytest.mark.parametrize("level", ["-Os", "-Oz"])
def test_a_link_leaves_alone_what_was_compiled_without_the_switch(inside, build, level):
    compiles, link = inside(Followed.of(never(objectives.FULL_LINK_OZ)))
    build("full", [*compiles, *SWITCH], link, level=level)
    assert build.functions() >= {"other", "far"}
    build("full", [*compiles, *SWITCH], link, without=["b.c", "c.c"], level=level)
    assert "far" not in build.functions()


@pytest.mark.parametrize(
    "plan", [objectives.COMPILE, objectives.THIN_LINK], ids=lambda plan: plan.name
)
def test_the_link_alone_takes_the_switch_a_selector_and_a_skip_policy(inside, build, plan):
    _, link = inside(Followed.of(never(plan)))
    link = [*link, *IN_LINK, "-Wl,-mllvm,-ml-inliner-model-selector=arm32-size"]
    build("thin", link=link)
    assert "far" in build.functions()
    skipping = [*link, "-Wl,-mllvm,-ml-inliner-skip-policy=if-caller-not-cold"]
    assert build("thin", link=skipping) == build("thin")


def test_a_model_for_full_lto_leaves_a_thinlto_link_alone(inside, build):
    _, link = inside(Followed.of(never(objectives.FULL_LINK_OZ)))
    assert build("thin", link=[*link, *IN_LINK]) == build("thin")


@pytest.mark.parametrize(
    "option", ["cgscc-inline-replay", "ml-advisor-size-increase-threshold", "disable-lsr"]
)
def test_an_option_that_llvm_lacks_stops_a_build_with_the_switch(inside, build, option):
    compiles, link = inside(Followed.of(never(objectives.FULL_LINK_OZ)))
    with pytest.raises(AssertionError, match=f"error: mlinline: cannot use the option -{option} "):
        build("full", compiles + SWITCH, link, env={"HIDE": option})


@pytest.mark.parametrize("lto", ["", "thin", "full"])
def test_without_the_switch_the_code_is_plain_whatever_llvm_lacks(inside, build, lto):
    compiles, link = inside(Followed.of(shipped()))
    plain = build(lto)
    for option in "enable-ml-inliner", "cgscc-inline-replay", "ml-advisor-size-increase-threshold":
        assert build(lto, compiles, link, env={"HIDE": option}) == plain


def test_a_policy_that_llvm_cannot_read_stops_only_a_build_with_the_switch(inside, build):
    policy = never(objectives.COMPILE)
    foreign = policy.to_bytes().replace(b"sroa_savings", b"sroa_SAVINGS")
    compiles, _ = inside(Followed(SimpleNamespace(to_bytes=lambda: foreign, **HAS_NO_LINK), "f0"))
    assert build("", compiles) == build("")
    with pytest.raises(AssertionError, match="a policy for another LLVM"):
        build("", compiles + SWITCH)


def test_frame_helpers_that_a_user_asks_for_stay_as_they_are(inside, release, tree):
    compiles, _ = inside(Followed.of(shipped()))
    tree.write({"a.c": "int g(int); int f(int a, int b, int c) { return g(a) * g(b) * g(c) * a; }"})
    argv = [release.clang, "--target=aarch64-linux-gnu", "-Oz", "-S", "-o-", "a.c"]
    argv += ["-fno-asynchronous-unwind-tables", "-fno-unwind-tables"]
    argv += ["-mllvm", "-homogeneous-prolog-epilog"]
    assert "OUTLINED_FUNCTION_PROLOG" in (plain := tree.run(*argv))
    assert tree.run(*argv, *compiles) == plain


@pytest.mark.parametrize("lto", ["", "thin"])
def test_with_a_skip_policy_the_model_decides_in_the_cold_callers_of_a_fast_build(
    inside, build, release, tree, lto
):
    """As in Chromium for high-end phones: -O2, a profile, and the switch in the link alone."""
    compiles, link = inside(Followed.of(never(objectives.THIN_BOTH if lto else objectives.COMPILE)))
    source = """
    static int far(int n) { return n ^ 5; }
    static int near(int n) { return n + 7; }
    __attribute__((noinline)) int rare(int n) { return far(n) * 3; }
    int entry(int n) { return near(n) + rare(n); }"""
    # Under ThinLTO, the calls must last until the link.
    early = ["-Xclang", "-disable-llvm-passes"] if lto else []
    tree.write({"a.c": source, "b.c": "", "c.c": ""})
    instrumented = tree.run(release.clang, "-O2", "-fprofile-instr-generate", *IR_OF, "a.c")
    hashes = dict(re.findall(r"@__profd_(\w+) = .*?\{ i64 -?\d+, i64 (\d+)", instrumented))
    counts = {"entry": 10**9, "warm": 10**6, "rare": 0}
    text = "".join(f"{name}\n{hashes.get(name, 1)}\n1\n{n}\n\n" for name, n in counts.items())
    tree.write({"counts": text})
    tree.run(release.tool("llvm-profdata"), "merge", "counts", "-o", "profile")
    profiled = ["-fprofile-instr-use=profile", "-w", *early]

    def functions(*options):
        words = [f"-Wl,-mllvm,{each}" if lto else f"-mllvm={each}" for each in options]
        given = (profiled, [*link, *words]) if lto else ([*profiled, *compiles, *words], [])
        build(lto, [*given[0], "-ffunction-sections"], given[1], level="-O2")
        return build.functions() & {"far", "near"}

    assert functions() == functions(OPTION) == set()
    assert functions(OPTION, "-ml-inliner-skip-policy=if-caller-not-cold") == {"far"}


def test_a_package_of_version_1_decides_through_the_advisor(inside, build, data, tree):
    """Its model inlines if cost_estimate is below 5."""
    root = data / "formats/package-1"
    if package.read_provenance(root)["platform"] != platforms.host_name():
        pytest.skip("its object is for linux-amd64")
    compiles, _ = inside(package.followed(root), compiled=root)
    body = " ".join(f"p[{i}] = {i};" for i in range(9))
    large = f"void large(volatile int *p) {{ {body} }}\nint entry(int *p) {{ large(p); return 1; }}"
    tree.write({"a.c": f"static {large}"})
    build("", compiles)
    assert "large" not in build.functions()
    build("", [*compiles, *SWITCH], env={"MLINLINE_AUDIT": str(tree.root / "audit")})
    assert f"{package.followed(root).digest} 1\n" in (tree.root / "audit").read_text()
