"""Makes a Clang that cannot load plugins follow a policy, from in front of its command."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

from mlinline.compile import channel
from mlinline.model.policy import Policy, require_embeddable
from mlinline.support import MlinlineError, files


def _require_launchable(policy: Policy) -> None:
    require_embeddable(policy)
    if policy.stage.is_at_link:
        raise MlinlineError(
            "a policy for LTO needs the plugin, since a link has no launcher. "
            "Give a policy that `train` made without LTO."
        )


def kept(policy: Policy) -> Path:
    """A copy that is named after the policy, so that a command which names it changes with it."""
    _require_launchable(policy)
    copy = files.cache_root() / "policies" / f"{policy.digest[:16]}.safetensors"
    files.restore(copy, policy.to_bytes())
    return copy


def command(file: Path) -> list[str]:
    """What goes before the compiler."""
    return [sys.executable, "-m", "mlinline", "launch", f"--policy={file}", "--"]


def launch(argv: Sequence[str], policy: Policy, file: Path | None) -> int:
    """Run a compiler's command under the policy, and return its exit code."""
    _require_launchable(policy)
    # A dependency file then names the policy, and an incremental build notices a change to it.
    depends = ["-Xclang", f"-fdepfile-entry={file.absolute()}"] if file else []
    # Links and preprocessing pass through here too.
    argv = [*argv, "--start-no-unused-arguments", *depends]
    agent = channel.Follower(policy)
    code = channel.run(argv, agent, {"CCACHE_DISABLE": "1"})
    if audit := os.environ.get("MLINLINE_AUDIT"):
        with open(audit, "a") as log:
            log.write(f"{agent.audit}\n")
    return code if code >= 0 else 128 - code
