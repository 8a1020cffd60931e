"""Makes a Clang and an lld with a model inside, for toolchains that load no plugin."""

from dataclasses import dataclass
from pathlib import Path

from mlinline.aot import advisor, hosts, package
from mlinline.aot.advisor import Followed
from mlinline.compile.flags import quietly
from mlinline.compile.routes import SWITCH, SWITCHED_ON, TRAINED_GROWTH_LIMIT
from mlinline.model import Policy, shipped
from mlinline.support import MlinlineError, files, process, require_outside, require_replaceable
from mlinline.toolchain import Context, loading

RECORD = "mlinline-embedded.json"
_FILES = (RECORD, "bin/clang", "bin/clang++", "bin/lld", "bin/ld.lld", "lib*/clang/*")
# The one call crosses files where the model runs at a link.
_CALLEE = "int callee(volatile int *p) { return p[0] + p[1]; }\n"
_CALLER = "int callee(volatile int *);\nint caller(volatile int *p) { return callee(p) * 3; }\n"


@dataclass(frozen=True)
class Content:
    origin: Path | None  # A policy file, or a package.
    followed: Followed


@dataclass(frozen=True)
class Made:
    clang: Path
    lld: Path
    flags: str  # All that a build adds, to its compiles and its links.
    stage: str  # The name of its plan.
    model_digest: str


def load(policy: Path | None, root: Path | None) -> Content:
    """Read the policy or the package, whichever is given, or else take the shipped one.

    Raises MlinlineError.
    """
    if policy and not root and not policy.is_dir():
        return Content(policy, Followed.of(Policy.load(policy)))
    if not (given := root or policy):
        return Content(None, Followed.of(shipped()))
    if policy and root:
        raise MlinlineError("`embed` takes one model. Give either --policy FILE or --package DIR.")
    package.runnable_here(given)
    return Content(given, package.followed(given))


def embed(content: Content, source: Path, out: Path, context: Context) -> Made:
    """Replace `out` with the programs, once they have shown that they ask the model.

    Raises MlinlineError if `source` is not the llvm-project of the context's toolchain, if that
    lacks its static libraries, or if `out` holds anything but an earlier result.
    """
    toolchain, followed = context.toolchain, content.followed
    require_outside(out, content.origin, source)
    require_replaceable(out, lambda old: (old / RECORD).is_file(), "from `mlinline embed`", _FILES)
    hosts.require_parts(toolchain, source)
    with files.staged_folder(out) as draft, files.scratch() as scratch:
        model = _write_model(content, scratch)
        hosts.build(source, model, _driver_flags(followed), scratch, draft, context)
        _require_decision(draft / "bin/clang", followed.policy.objective_in().lto, scratch)
        record = {"model_digest": followed.digest, "llvm": toolchain.banner}
        record |= {"stage": followed.stage, "growth_limit": f"{TRAINED_GROWTH_LIMIT:g}"}
        files.write_json(draft / RECORD, {"format_version": 1, **record})
    programs, flags = out.absolute() / "bin", SWITCHED_ON.text
    return Made(programs / "clang", programs / "ld.lld", flags, followed.stage, followed.digest)


def _driver_flags(followed: Followed) -> list[str]:
    words = ["-mllvm", SWITCH]
    if followed.policy.ltos:
        words += ["-fuse-ld=lld", f"-Wl,-mllvm,{SWITCH}", f"-Wl,{loading.salt(followed.digest)}"]
    return quietly(words)


def _write_model(content: Content, scratch: Path) -> list[Path]:
    """Lay the advisor out as a package has it. Return what is to be compiled and linked."""
    contents, linked = advisor.sources(content.followed), [advisor.CODE, advisor.MODEL]
    if content.origin and content.followed.is_compiled:
        compiled = (package.HEADER, package.OBJECT)
        contents |= {name: (content.origin / name).read_bytes() for name in compiled}
        linked.append(package.OBJECT)
    for name, data in contents.items():
        files.write_bytes(scratch / name, data)
    return [scratch / name for name in linked]


def _require_decision(clang: Path, lto: str, scratch: Path) -> None:
    """An LLVM that builds its pipelines in another way would pass the model by, in silence."""
    at_link = bool(lto)
    (scratch / "a.c").write_text(_CALLER if at_link else _CALLEE + _CALLER)
    (scratch / "b.c").write_text(_CALLEE)
    step = ["b.c", "-nostdlib", "-static", "-Wl,-ecaller"] if at_link else ["-c"]
    remarks = ["-Rpass=inline-ml", "-Rpass-missed=inline-ml"]
    kind = f"-flto={lto}" if at_link else "-fno-lto"
    argv = [str(clang), "-Oz", kind, "-mllvm", SWITCH, *remarks, "a.c"]
    cure = "Use `mlinline generate` and LLVM's own build, or another release with --llvm."
    said = process.run([*argv, *step], f"the new Clang does not work. {cure}", cwd=scratch)
    if "callee" not in said:
        raise MlinlineError(f"the new Clang does not ask the model. {cure}")
