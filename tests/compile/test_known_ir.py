"""The launcher follows a policy only in IR that it recognises, and agrees with the advisor."""

import re

import pytest

from mlinline.compile import hazards, known_ir
from mlinline.compile.listing import Listing
from mlinline.toolchain import plugin, remarks

ADVISOR = (plugin.SOURCES / "advisor/Harmless.cpp").read_text()
MODULE = """\
target triple = "x86_64-pc-linux-gnu"
@text = private constant [4 x i8] c"a;(\\00", align 1

define internal i32 @callee(i32 noundef %0) #0 {
  %2 = add nsw i32 %0, 1
  %3 = call i32 @llvm.abs.i32(i32 %2, i1 false)
  ret i32 %3
}

define dso_local i32 @caller(i32 noundef %0) #1 {
  %2 = call i32 @callee(i32 noundef %0)
  ret i32 %2
}

declare i32 @llvm.abs.i32(i32, i1 immarg) #2

attributes #0 = { inlinehint minsize "target-cpu"="x86-64" }
attributes #1 = { minsize memory(none) "target-cpu"="x86-64" }
attributes #2 = { speculatable }
"""


@pytest.mark.parametrize(
    ("old", "new", "is_understood"),
    [
        ("", "", True),
        ("minsize", 'minsize "from-a-new-flag"="1"', True),
        ("add nsw", "frobnicate", False),
        ("add nsw", "add newflag", False),
        ("llvm.abs", "llvm.absolute", False),
        ("llvm.abs", "llvm.returnaddress", False),
        ("inlinehint", "newattribute", False),
        ("inlinehint", '"new-attribute"="minsize"', False),
        ("internal", "internal preserve_mostcc", False),
        ("  ret i32 %3", "  ?? (\n  ret i32 %3", False),
        ("%3\n}", "%3 }", False),
    ],
)
def test_only_what_is_listed_is_understood(old, new, is_understood):
    assert known_ir.is_understood(MODULE.replace(old, new)) is is_understood


def body_of(function):
    return re.search(rf"(?ms)^\w[^\n]*\b{function}\([^\n]*{{$(.*?)^}}", ADVISOR)[1]


def names_in(function):
    return set("".join(re.findall(r'"(.*)"', body_of(function))).split())


def test_the_harmless_attributes_are_the_advisors():
    # Only the advisor sets marks, and has a rule for -Wframe-larger-than.
    theirs = {name for name in names_in("knownAttributes") if not name.startswith("mlinline-")}
    assert known_ir.listed("attributes", True) == theirs - {"warn-stack-size"}


def test_the_calling_conventions_are_the_advisors():
    theirs = re.findall(r"CallingConv::(\w+)", body_of("isKnownConvention"))
    ours = {word for word in known_ir.listed("words") if word.endswith("cc")}
    assert ours == {f"{name.lower()}cc" for name in theirs}


def test_the_harmless_opcodes_are_the_advisors(toolchain):
    table = (toolchain.prefix / "include/llvm/IR/Instruction.def").read_text()
    opcodes = set(re.findall(r"(?m)^HANDLE_\w+_INST *\( *\d+, *(\w+)", table))
    opcodes -= {"UserOp1", "UserOp2"}
    spelled = {"AtomicCmpXchg": "cmpxchg", "VAArg": "va_arg"}
    harmless = known_ir.listed("words", True)
    refused = {name for name in opcodes if spelled.get(name, name.lower()) not in harmless}
    theirs = re.search(r"!isa<(.*)>\(I\)", body_of("isKnownInstruction"))[1]
    assert refused == set(re.findall(r"(\w+)Inst", theirs))


def test_the_intrinsics_that_the_advisor_names_are_recognised():
    names = re.findall(r"Intrinsic::(\w+)", body_of("isKnownIntrinsic"))
    spelled = [re.sub("^va", "va_", name.replace("_", ".")) for name in names]
    assert spelled and not known_ir.unknown_in_code(" ".join(f"@llvm.{n}()" for n in spelled))


@pytest.mark.parametrize("name", ["puts", *sorted(names_in("looksAtItsCaller"))])
def test_a_callee_that_looks_at_its_caller_stays_a_call(tmp_path, name):
    listing = Listing(tmp_path / "plain")
    listing.file(".ll").write_text(MODULE.replace("llvm.abs.i32", name))
    listing.file(".su").write_text("a.c:1:callee\t8\tstatic\n")
    assert hazards._is_harmless(listing, "callee") is (name == "puts")


def test_remarks_are_read_in_any_of_yamls_spellings(tmp_path):
    (file := tmp_path / "remarks").write_text(
        "--- !Passed\nFunction: 'it''s'\nArgs:\n  - Callee: \"caf\\xE9\"\n...\n"
        "--- !Missed\nFunction: f\n...\n--- !Passed\n{Function: null, Args: [{Callee: 007}]}\n"
    )
    found = [(each["Function"], each["Callee"]) for each in remarks.read(file, b"!Passed")]
    assert found == [("it's", "café"), ("null", "007")]
