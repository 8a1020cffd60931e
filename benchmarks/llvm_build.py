"""Runs LLVM 19's own CMake with a package, and builds the library that holds the model.

    PYTHONPATH=src "$(python3 tools/bootstrap.py toolkit)" benchmarks/llvm_build.py --out out/llvm

Needs Debian's llvm-19-dev, for its TableGen. Exits with 1 unless LLVM's advisor calls the model.
"""

import argparse
import subprocess
import sys
from pathlib import Path

from safety import debian

from mlinline import Policy
from mlinline.aot import lowering, platforms
from mlinline.toolchain import build_tools, llvm

LEFT_OUT = ("TESTS", "TOOLS", "BENCHMARKS", "EXAMPLES", "DOCS", "RUNTIMES", "UTILS")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--llvm", type=Path, default="/usr/lib/llvm-19")
    options = parser.parse_args()
    out, host, toolchain = options.out.resolve(), platforms.host_name(), llvm.find(options.llvm)
    source = debian.source("llvm-toolchain-19", ("cmake", "llvm"))
    Policy.shipped().save(policy := out / "policy.safetensors")
    generate = ["generate", f"--policy={policy}", f"--platform={host}", f"--out={out}"]
    subprocess.run([sys.executable, "-m", "mlinline", *generate], check=True)

    # All but -C are there to save time.
    settings = {
        "CMAKE_MAKE_PROGRAM": build_tools.ensure("ninja"),
        "CMAKE_C_COMPILER": toolchain.clang,
        "CMAKE_CXX_COMPILER": toolchain.clangxx,
        "CMAKE_BUILD_TYPE": "Release",
        "CMAKE_CXX_FLAGS_RELEASE": "-O0 -DNDEBUG",
        "CMAKE_OPTIMIZE_DEPENDENCIES": "ON",
        "LLVM_ENABLE_WARNINGS": "OFF",
        "LLVM_TARGETS_TO_BUILD": "",
        "LLVM_TABLEGEN": toolchain.tool("llvm-tblgen"),
        "LLVM_HEADERS_TABLEGEN": toolchain.tool("llvm-tblgen"),
        **{f"LLVM_INCLUDE_{part}": "OFF" for part in LEFT_OUT},
    }
    cmake, build = build_tools.ensure("cmake"), out / "build"
    configure: list[str | Path] = [
        cmake,
        "-C",
        out / host / "InlinerSizeModel.cmake",
        "-S",
        source / "llvm",
    ]
    definitions = [f"-D{name}={value}" for name, value in settings.items()]
    subprocess.run([*configure, "-B", build, "-GNinja", *definitions], check=True)
    subprocess.run([cmake, "--build", build, "--target", "LLVMAnalysis"], check=True)

    nm: list[str | Path] = [
        toolchain.tool("llvm-nm"),
        "--portability",
        "-A",
        build / "lib/libLLVMAnalysis.a",
    ]
    table = subprocess.check_output(nm, text=True)
    defined = f"[InlinerSizeModel.o]: {lowering.ENTRY} T" in table
    called = f"[MLInlineAdvisor.cpp.o]: {lowering.ENTRY} U" in table
    print(f"libLLVMAnalysis.a holds the model: {defined}. Its advisor calls it: {called}.")
    sys.exit(0 if defined and called else 1)


if __name__ == "__main__":
    main()
