"""`mlinline embed`, with LLVM 19, whose source Debian serves. It makes one Clang for all tests."""

import json
import os
import shlex
import shutil
import subprocess
from dataclasses import replace

import pytest
from safety import debian, fragile, policies
from safety.policies import NEVER, placed

from mlinline import MlinlineError, Policy
from mlinline.aot import hosts, package
from mlinline.compile import following, routes
from mlinline.model import objectives, shipped
from mlinline.toolchain import llvm

SWITCH = ["-mllvm", "-enable-ml-inliner=release"]
POLICY = placed(policies.NEVER, objectives.THIN_LINK_AFTER_SHIPPED)
BOTH = placed(policies.NEVER, objectives.THIN_BOTH)
SHIPPED = shipped()


@pytest.fixture(scope="module")
def source(llvm19):
    if not all((llvm19 / part).exists() for part in hosts.INSTALLED):
        pytest.skip("LLVM 19's static libraries are not installed")
    return debian.source("llvm-toolchain-19", hosts.SOURCE_PARTS)


@pytest.fixture(scope="module")
def packaged(cli, host, tmp_path_factory):
    out = tmp_path_factory.mktemp("packaged")
    POLICY.save(out / "policy")
    cli("generate", "--policy", out / "policy", "--platform", host, "--out", out, "--rows=1024")
    return out / host


@pytest.fixture(scope="module")
def made(cli, llvm19, source, packaged):
    options = ["--llvm", llvm19, "--llvm-source", source, "--package", packaged]
    result = cli.json("embed", *options, "--out", packaged.with_name("first"))
    assert result["stage"] == "thin-link-after-shipped" and result["flags"].split() == SWITCH
    return packaged.with_name("first").rename(packaged.with_name("móved here"))


@pytest.mark.long
@pytest.mark.parametrize("policy", [POLICY, BOTH, SHIPPED], ids=["link", "both", "shipped"])
def test_with_the_option_it_builds_what_the_plugin_builds(cli, made, llvm19, source, tree, policy):
    if policy is not POLICY:
        policy.save(file := tree.root / "policy")
        options = ["--llvm", llvm19, "--llvm-source", source, "--policy", file]
        cli("embed", *options, "--out", made := tree.root / "made")
    tree.write(
        {
            "a.c": fragile.source("constant-p", 2) + "int other(int);\n"
            "int main(int n) { return entry0(device0, n) + other(n); }",
            "b.c": tree.calls + "int other(int n) { return f(n) * 3; }\nvoid absent(void) {}",
            "flags": " ".join(SWITCH),
        }
    )

    def built(prefix, *flags):
        argv = [prefix / "bin/clang", "-Oz", "-flto=thin", "-Wno-main", "-Werror", *flags]
        tree.run(*argv, "-c", "a.c", "b.c")
        tree.run(*argv, "-fuse-ld=lld", "a.o", "b.o")
        return (tree.root / "a.out").read_bytes()

    plain, plugin = built(llvm19), built(llvm19, *following(llvm.find(llvm19), policy).line)
    assert plain != plugin
    assert built(made) == plain
    assert built(made, *SWITCH) == built(made, "@flags") == plugin


@pytest.mark.long
def test_the_rules_are_inside(made, toolchain, tree):
    """The model never inlines, and code in RAM must not call into another file's flash."""
    tree.write(
        {
            "a.c": "int poll(volatile int *port) { return *port; }",
            "b.c": 'int poll(volatile int *);\n__attribute__((section(".ram")))\n'
            "int erase(volatile int *port) { return poll(port) + 1; }",
        }
    )
    argv = [made / "bin/clang", "-Oz", "-flto=thin", *SWITCH, "-nostdlib", "-static"]
    for env, calls_out in ({}, False), ({"MLINLINE_WITHOUT_RULES": "1"}, True):
        tree.run(*argv, "-Wl,-eerase,--gc-sections", "a.c", "b.c", env=os.environ | env)
        assert ("poll" in tree.run(toolchain.tool("llvm-nm"), "a.out")) is calls_out


@pytest.mark.long
def test_bad_input_is_refused_before_any_work(cli, llvm19, source, packaged, tree, tmp_path):
    def refusal(*model, llvm=llvm19, source=source, out=tmp_path / "out"):
        return cli.refusal("embed", *model, "--llvm", llvm, "--llvm-source", source, "--out", out)

    model = ["--package", packaged]
    assert "takes one model" in refusal(*model, "--policy", tree.root / "a.c")
    assert "is not a package" in refusal("--policy", tree.root)
    assert "top folder of llvm-project" in refusal(*model, source=tree.root)
    assert "is the source of LLVM 19.1" in refusal(*model, llvm=llvm.find().prefix)
    assert "is not from `mlinline embed`" in refusal(*model, out=tree.root)
    assert not (tmp_path / "out").exists()
    with pytest.raises(MlinlineError, match=r"lacks bin/llvm-config.*liblld-19-dev"):
        hosts.require_parts(replace(llvm.find(llvm19), prefix=tree.root), source)


def test_a_package_says_what_it_needs(packaged, program):
    assert package.followed(packaged).digest == POLICY.digest
    assert package.read_provenance(packaged)["llvm_flags"]["compile"] == []
    argv = [program("cmake"), "-P", packaged / "InlinerSizeModel.cmake"]
    said = " ".join(subprocess.getoutput(shlex.join(map(str, argv))).split())
    assert "with -flto=thin, and add -mllvm -enable-ml-inliner=release" in said


def test_llvms_slot_is_told_to_ask_in_each_step_of_the_plan():
    asked = (objectives.COMPILE, objectives.THIN_LINK, objectives.THIN_BOTH)
    flags = [routes.for_slot(placed(NEVER, plan)) for plan in asked]
    assert [SWITCH[1] in each.compile for each in flags] == [True, False, True]
    assert routes.for_slot(placed(NEVER, objectives.FULL_LINK)) is None
    assert routes.for_slot(shipped()) == flags[0]
    assert [f"-Wl,-mllvm,{SWITCH[1]}" in each.link for each in flags] == [False, True, True]


def test_an_earlier_package_has_its_plan_in_its_training_record(data, tmp_path):
    root = shutil.copytree(data / "formats/package-1", tmp_path / "package")
    assert package.followed(root).stage == "compile"
    stored = package.read_provenance(root)

    def needs(change):
        (root / package.PROVENANCE).write_text(json.dumps(stored | change))
        return package.followed(root)

    thin = Policy.load(data / "formats/policy-1-thinlto.safetensors")
    followed = needs({"model": stored["model"] | {"training": thin.provenance}})
    assert followed.stage == "thin-link-after-shipped"
    for change in {"stage": "later"}, {"model": {"digest": "\n#error"}}, {"stage": []}:
        with pytest.raises(MlinlineError, match="damaged"):
            needs(change)
