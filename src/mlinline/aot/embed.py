"""Makes a Clang and an lld with a model inside, for toolchains that load no plugin."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

from mlinline.aot import assets, hosts, package
from mlinline.aot.needs import Needs
from mlinline.compile.flags import quietly
from mlinline.compile.routes import SWITCH, BuiltIn
from mlinline.model import Policy
from mlinline.support import MlinlineError, files, process, require_outside, require_replaceable
from mlinline.toolchain import Context, loading

RECORD = "mlinline-embedded.json"
_FILES = (RECORD, "bin/clang", "bin/clang++", "bin/lld", "bin/ld.lld", "lib*/clang/*")
# The one call crosses files where the model runs at a link.
_CALLEE = "int callee(volatile int *p) { return p[0] + p[1]; }\n"
_CALLER = "int callee(volatile int *);\nint caller(volatile int *p) { return callee(p) * 3; }\n"


@dataclass(frozen=True)
class Content:
    """What goes in: a policy, or else the compiled model of the package at `origin`."""

    origin: Path
    digest: str
    needs: Needs
    policy: Policy | None
    policy_digest: str  # Of the policy that the model was made from, for the marks in programs.


@dataclass(frozen=True)
class Made:
    clang: Path
    lld: Path
    flags: str  # All that a build adds, to its compiles and its links.
    stage: str  # The name of its plan.
    model_digest: str


def load(policy: Path | None, root: Path | None) -> Content:
    """Read the policy or the package, whichever is given. Raises MlinlineError."""
    if policy and not root and not policy.is_dir():
        loaded = Policy.load(policy)
        return Content(policy, loaded.digest, Needs(loaded.plan), loaded, loaded.digest)
    if (policy and root) or not (root := root or policy):
        raise MlinlineError("`embed` takes one model. Give either --policy FILE or --package DIR.")
    provenance = package.runnable_here(root)
    digest, made_from = provenance["sha256"][package.OBJECT], str(provenance["model"]["digest"])
    return Content(root, digest, package.read_needs(root), None, made_from)


def embed(content: Content, source: Path, out: Path, context: Context) -> Made:
    """Replace `out` with the programs, once they have shown that they ask the model.

    Raises MlinlineError if `source` is not the llvm-project of the context's toolchain, if that
    lacks its static libraries, or if `out` holds anything but an earlier result.
    """
    toolchain, plan = context.toolchain, content.needs.plan.name
    require_outside(out, content.origin, source)
    require_replaceable(out, lambda old: (old / RECORD).is_file(), "from `mlinline embed`", _FILES)
    hosts.require_parts(toolchain, source)
    with (
        files.staged_folder(out) as draft,
        tempfile.TemporaryDirectory(prefix="mlinline-") as name,
    ):
        scratch = Path(name)
        hosts.build(source, _write_model(content, scratch), scratch, draft, context)
        _require_decision(draft / "bin/clang", content.needs, scratch)
        record = {"model_digest": content.digest, "llvm": toolchain.banner, "stage": plan}
        record |= {"growth_limit": f"{content.needs.growth_limit:g}"}
        files.write_json(draft / RECORD, {"format_version": 1, **record})
    programs = out.absolute() / "bin"
    flags = BuiltIn().following(content.policy or content.needs.stand_in).text
    return Made(programs / "clang", programs / "ld.lld", flags, plan, content.digest)


def _driver_flags(content: Content) -> list[str]:
    words = ["-mllvm", SWITCH]
    if content.needs.plan.needs_link:
        words += ["-fuse-ld=lld", f"-Wl,-mllvm,{SWITCH}", f"-Wl,{loading.salt(content.digest)}"]
    return quietly(words)


def _literal(data: bytes) -> str:
    return '"' + "".join(f"\\{byte:03o}" for byte in data) + '"'


def _write_model(content: Content, scratch: Path) -> list[Path]:
    """Return the files that define `Inside` of native/embedded/Embedded.h."""
    text = assets.render(
        "Embedded.cpp.jinja",
        compiled=not content.policy,
        policy=_literal((content.policy or content.needs.stand_in).to_bytes()),
        digest=_literal(content.policy_digest.encode()),
        growth_limit=content.needs.growth_limit,
        flags=[_literal(word.encode()) for word in _driver_flags(content)],
    )
    (scratch / "Embedded.cpp").write_text(text)
    if content.policy:
        return [scratch / "Embedded.cpp"]
    (scratch / package.HEADER).write_bytes((content.origin / package.HEADER).read_bytes())
    return [scratch / "Embedded.cpp", content.origin / package.OBJECT]


def _require_decision(clang: Path, needs: Needs, scratch: Path) -> None:
    """An LLVM that builds its pipelines in another way would pass the model by, in silence."""
    at_link = needs.plan.needs_link
    (scratch / "a.c").write_text(_CALLER if at_link else _CALLEE + _CALLER)
    (scratch / "b.c").write_text(_CALLEE)
    step = ["b.c", "-nostdlib", "-static", "-Wl,-ecaller"] if at_link else ["-c"]
    remarks = ["-Rpass=inline-ml", "-Rpass-missed=inline-ml"]
    lto = f"-flto={needs.plan.lto}" if at_link else "-fno-lto"
    argv = [str(clang), "-Oz", lto, "-mllvm", SWITCH, *remarks, "a.c"]
    cure = "Use `mlinline generate` and LLVM's own build, or another release with --llvm."
    said = process.run([*argv, *step], f"the new Clang does not work. {cure}", cwd=scratch)
    if "callee" not in said:
        raise MlinlineError(f"the new Clang does not ask the model. {cure}")
