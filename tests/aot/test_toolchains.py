"""LLVM 19 is configured as Fuchsia, Chromium and Android configure theirs, with a package."""

import subprocess
from pathlib import Path

import pytest
from whole import llvm, vendors

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def root(cli, host, llvm19, tmp_path_factory):
    out = tmp_path_factory.mktemp("package")
    cli("generate", "--platform", host, "--out", out, "--rows=1024")
    return out / host


def commands(build, target):
    return subprocess.check_output(["ninja", "-C", build, "-t", "commands", target], text=True)


def require_advisor(build):
    assert (
        "HANDLE_EXTENSION(MLInline)" in (build / "include/llvm/Support/Extension.def").read_text()
    )
    assert "libMLInline.a" in commands(build, "clang") and "libMLInline.a" in commands(build, "lld")
    assert "GenVT.inc" in commands(build, "obj.MLInline")


def test_both_of_fuchsias_stages_get_the_advisor(root, tmp_path):
    # The source lacks the runtimes and the other projects that Fuchsia's toolchain ships.
    less = dict.fromkeys(("LLVM_ENABLE_RUNTIMES", "BOOTSTRAP_LLVM_ENABLE_RUNTIMES"), "")
    less |= {"CLANG_BOOTSTRAP_EXTRA_DEPS": "", "BOOTSTRAP_LLVM_ENABLE_LTO": "OFF"}
    llvm.configure(tmp_path, [*llvm.defined(less), *vendors.fuchsia(root, llvm.source())])
    require_advisor(tmp_path)

    # The command that the first stage would run, but with a Clang that exists already.
    written = (tmp_path / "tools/clang/stage2/tmp/stage2-cfgcmd.txt").read_text()
    program, *words = written.removeprefix("cmd='").rstrip("'\n").split(";")
    before, after = words[: (at := words.index("-C"))], words[at + 2 :]
    own = llvm.quickly() | {
        "LLVM_Toolchain_DISTRIBUTION_COMPONENTS": "clang;lld",
        "LLVM_ENABLE_LTO": "OFF",
    }
    own |= {"CMAKE_ASM_COMPILER": own["CMAKE_C_COMPILER"], "LLVM_ENABLE_LIBCXX": "OFF"}
    own |= {"LLVM_RUNTIME_TARGETS": ""}
    passed = [word.replace("|", ";") for word in before + after if word.startswith("-D")]
    second = ["-S", llvm.source() / "llvm", "-B", tmp_path / "second", "-GNinja"]
    argv = [program, *passed, *llvm.defined(own), "-C", words[at + 1], *second]
    subprocess.run(argv, check=True)
    require_advisor(tmp_path / "second")


def test_chromium_keeps_its_own_external_project(root, tmp_path):
    (tools := tmp_path / "tools").mkdir()
    (tools / "CMakeLists.txt").write_text("add_custom_target(cr-install DEPENDS clang)")
    llvm.configure(build := tmp_path / "build", vendors.chromium(root, tools))
    require_advisor(build)
    assert "bin/clang" in commands(build, "cr-install")


def test_android_keeps_its_model_for_register_allocation(root, python_with, tmp_path):
    words = vendors.android(root, Path(python_with("tensorflow")))
    llvm.configure(tmp_path, [*words, "-DLLVM_BUILD_LLVM_DYLIB=ON"])
    require_advisor(tmp_path)
    assert "RegAllocEvictModel.o" in commands(tmp_path, "lld")
    assert "libMLInline.a" in commands(tmp_path, "LLVM")
