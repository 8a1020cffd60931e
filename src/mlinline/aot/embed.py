"""Makes a Clang and an lld with a model inside, for toolchains that load no plugin."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

from mlinline.aot import assets, hosts, package
from mlinline.aot.needs import SWITCH, Needs
from mlinline.compile.flags import quietly, without_policy
from mlinline.model import Policy
from mlinline.model.policy import compiles_before
from mlinline.support import MlinlineError, files, process, require_outside, require_replaceable
from mlinline.toolchain import Context, Toolchain

RECORD = "mlinline-embedded.json"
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


@dataclass(frozen=True)
class Made:
    clang: Path
    lld: Path
    flags: str  # All that a build adds, to its compiles and its links.
    stage: str
    model_digest: str


def load(policy: Path | None, root: Path | None) -> Content:
    """Read the policy or the package, whichever is given. Raises MlinlineError."""
    if policy and not root and not policy.is_dir():
        loaded = Policy.load(policy)
        return Content(policy, loaded.digest, Needs(loaded.stage), loaded)
    if (policy and root) or not (root := root or policy):
        raise MlinlineError("`embed` takes one model. Give either --policy FILE or --package DIR.")
    digest = package.runnable_here(root)["sha256"][package.OBJECT]
    return Content(root, digest, package.read_needs(root), None)


def embed(content: Content, source: Path, out: Path, context: Context) -> Made:
    """Replace `out` with the programs, once they have shown that they ask the model.

    Raises MlinlineError if `source` is not the llvm-project of the context's toolchain, if that
    lacks its static libraries, or if `out` holds anything but an earlier result.
    """
    toolchain, stage = context.toolchain, content.needs.stage.title
    require_outside(out, content.origin, source)
    require_replaceable(out, lambda old: (old / RECORD).is_file(), "from `mlinline embed`")
    hosts.require_parts(toolchain, source)
    with (
        files.staged_folder(out) as draft,
        tempfile.TemporaryDirectory(prefix="mlinline-") as name,
    ):
        scratch = Path(name)
        hosts.build(source, _write_model(content, toolchain, scratch), scratch, draft, context)
        _require_decision(draft / "bin/clang", content.needs, scratch)
        record = {"model_digest": content.digest, "llvm": toolchain.banner, "stage": stage}
        record |= {"growth_limit": f"{content.needs.growth_limit:g}"}
        files.write_json(draft / RECORD, {"format_version": 1, **record})
    programs = out.absolute() / "bin"
    return Made(programs / "clang", programs / "ld.lld", f"-mllvm {SWITCH}", stage, content.digest)


def _driver_flags(content: Content, toolchain: Toolchain) -> list[str]:
    own = without_policy(toolchain, content.needs.stage)
    words = ["-mllvm", SWITCH, *own.compile, *own.link]
    if content.needs.stage.is_at_link:
        # The key of lld's ThinLTO cache does not know which model lld holds.
        salt = f"-Wl,-mllvm,-rng-seed={int(content.digest[:15], 16)}"
        words += ["-fuse-ld=lld", f"-Wl,-mllvm,{SWITCH}", salt]
    return quietly(words)


def _literal(data: bytes) -> str:
    return '"' + "".join(f"\\{byte:03o}" for byte in data) + '"'


def _write_model(content: Content, toolchain: Toolchain, scratch: Path) -> list[Path]:
    """Return the files that define `Inside` of native/embedded/Embedded.h."""
    stage = content.needs.stage
    carried = compiles_before(content.policy) if content.policy else None
    policies = {
        "Own": content.policy,
        "InCompiles": Policy.shipped() if stage.follows_shipped else carried,
    }
    text = assets.render(
        "Embedded.cpp.jinja",
        compiled=not content.policy,
        policies={name: _literal(p.to_bytes() if p else b"") for name, p in policies.items()},
        stage=stage,
        growth_limit=content.needs.growth_limit,
        flags=[_literal(word.encode()) for word in _driver_flags(content, toolchain)],
    )
    (scratch / "Embedded.cpp").write_text(text)
    if content.policy:
        return [scratch / "Embedded.cpp"]
    (scratch / package.HEADER).write_bytes((content.origin / package.HEADER).read_bytes())
    return [scratch / "Embedded.cpp", content.origin / package.OBJECT]


def _require_decision(clang: Path, needs: Needs, scratch: Path) -> None:
    """An LLVM that builds its pipelines in another way would pass the model by, in silence."""
    at_link = needs.stage.is_at_link
    (scratch / "a.c").write_text(_CALLER if at_link else _CALLEE + _CALLER)
    (scratch / "b.c").write_text(_CALLEE)
    step = ["b.c", "-nostdlib", "-static", "-Wl,-ecaller"] if at_link else ["-c"]
    remarks = ["-Rpass=inline-ml", "-Rpass-missed=inline-ml"]
    lto = f"-flto={needs.stage.lto}" if at_link else "-fno-lto"
    argv = [str(clang), "-Oz", lto, "-mllvm", SWITCH, *remarks, "a.c"]
    cure = "Use `mlinline generate` and LLVM's own build, or another release with --llvm."
    said = process.run([*argv, *step], f"the new Clang does not work. {cure}", cwd=scratch)
    if "callee" not in said:
        raise MlinlineError(f"the new Clang does not ask the model. {cure}")
