"""Makes a Clang that cannot load plugins follow a policy, from in front of its command."""

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from mlinline.compile import channel, hazards
from mlinline.corpus import Skip, driver
from mlinline.corpus import command as arguments_of
from mlinline.corpus.units import run_clang
from mlinline.model.policy import Policy
from mlinline.support import Limits, files, process
from mlinline.toolchain import unquoted


def kept(policy: Policy) -> Path:
    """A copy that is named after the policy, so that a command which names it changes with it."""
    channel.Follower(policy)  # Refuses a policy without a bare network.
    copy = unquoted.lasting_root() / "policies" / f"{policy.digest[:16]}.safetensors"
    files.restore(copy, policy.to_bytes())
    return copy


def command(file: Path) -> list[str]:
    """What goes before the compiler."""
    return [sys.executable, "-m", "mlinline", "launch", f"--policy={file}", "--"]


def _clearance(argv: Sequence[str], policy: Policy) -> hazards.Clearance:
    if os.environ.get("MLINLINE_WITHOUT_RULES") == "1":
        return []
    # Last, since ccache or the like may stand in front of the compiler too.
    asking = [*(word for word in argv if not driver.SAVES_TEMPS.match(word)), "-###"]
    jobs = driver.printed_jobs(process.attempt(asking, timeout_s=60).stdout)
    compiles = [job for job in jobs if job[1] == "-cc1" and "-E" not in job]
    found = []
    for clang, *words in compiles:

        def run(arguments: Sequence[str], agent: channel.Agent | None, clang: str = clang) -> None:
            argv = [clang, *arguments]
            if not agent:
                run_clang(argv, Path.cwd())
            elif channel.attempt(argv, agent, Path.cwd(), Limits.chosen().seconds).returncode:
                raise Skip("does not compile")

        # A pipe can be read only once, and that must be by the real compile.
        if not os.path.isfile(words[-1]) or words[-1].startswith("/dev/std"):
            return None
        with files.scratch() as scratch:
            arguments = arguments_of.without_side_files(words)
            found.append(hazards.clearance(arguments, policy, run, scratch))
    return hazards.for_command(found)


def launch(argv: Sequence[str], policy: Policy, file: Path | None) -> int:
    """Run a compiler's command under the policy, and return its exit code."""
    agent, more = channel.Follower(policy), _clearance(argv, policy)
    # A dependency file then names the policy, and an incremental build notices a change to it.
    depends = ["-Xclang", f"-fdepfile-entry={file.absolute()}"] if file else []
    # Links and preprocessing pass through here too.
    argv = [*argv, "--start-no-unused-arguments", *depends]
    if more is None:
        code = subprocess.call(argv)
    else:
        code = channel.run([*argv, *more], agent, {"CCACHE_DISABLE": "1"})
    if audit := os.environ.get("MLINLINE_AUDIT"):
        with open(audit, "a") as log:
            log.write(f"{agent.audit}\n")
    return code if code >= 0 else 128 - code
