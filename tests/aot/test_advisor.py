"""The advisor that a package builds into LLVM.

Its sources are compiled against each installed LLVM, and loaded into that one's Clang and lld.
tests/checks/whole_llvm.py builds an LLVM with them.
"""

import subprocess

import pytest
from safety.policies import NEVER, placed

from mlinline.aot import advisor, package, platforms
from mlinline.aot.advisor import Followed
from mlinline.compile import following
from mlinline.model import objectives
from mlinline.toolchain import llvm, plugin

OPTION = "-enable-ml-inliner=release"
SWITCH, IN_LINK = ["-mllvm", OPTION], [f"-Wl,-mllvm,{OPTION}"]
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
  if (const char *Name = getenv("HIDE"))
    llvm::cl::getRegisteredOptions().erase(Name);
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
    "option", ["enable-ml-inliner", "ml-advisor-size-increase-threshold", "disable-lsr"]
)
def test_an_option_that_llvm_lacks_stops_the_build(inside, build, option):
    compiles, link = inside(Followed.of(never(objectives.FULL_LINK_OZ)))
    with pytest.raises(AssertionError, match=f"error: mlinline: cannot use the option -{option} "):
        # An LLVM that has moved the switch still takes it. This one would not.
        build("full", compiles + SWITCH * ("enable" not in option), link, env={"HIDE": option})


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
