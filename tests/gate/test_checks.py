"""A check or a workload counts only if it ran the new code, and `run` finds that out first."""

import shutil
from dataclasses import replace

import pytest

from mlinline.compile import Flags
from mlinline.gate.trial import Gate, Trial
from mlinline.profile.race import Limits, Race
from mlinline.support import MlinlineError

HOST = """
void *dlopen(const char *, int); char *getenv(const char *);
int main(void) { return !dlopen(getenv("PLUGIN") ?: INSTALLED "/plugin.so", 2); }
"""


def test_only_a_check_of_the_new_code_passes(record, open_build, tree, tmp_path):
    (installed := tmp_path / "installed").mkdir()
    tree.write({"host.c": HOST})
    lines = "cc -Oz -fPIC -shared a.c -o plugin.so", f"""cc -DINSTALLED='"{installed}"' host.c"""
    recording = record(lines[0], f"{lines[1]} -ldl -o app")
    shutil.copy(tree.root / "plugin.so", installed)
    trial = Trial(open_build(recording), Gate())

    def said(script):
        trial.gate = replace(trial.gate, check=["sh", "-ec", script, str(tree.root)])
        found = trial.checked(trial.baseline, Flags(("-fstack-protector-all",)))
        assert found.check == ("failed" if found.check_said else "passed")
        return found.check_said

    assert not said("PLUGIN=./plugin.so ./app")
    assert f"own {tree.root}/plugin.so" in said('PLUGIN="$0/plugin.so" ./app')
    assert f"own {installed}/plugin.so" in said("./app")
    assert f"own {tree.root}/app" in said('cksum app; PLUGIN=./plugin.so "$0/app"')
    assert "none of the programs" in said("test -x app")
    assert "wrote app anew" in said("cp /bin/true app; ./app")
    assert not said(f"cp plugin.so '{installed}'; ./app")

    race = Race(trial.build, None, [["env", f"PLUGIN={tree.root}/plugin.so", "./app"]], Limits())
    with pytest.raises(MlinlineError, match=r"the workload .* has the old code"):
        race.rehearse(trial)


@pytest.mark.parametrize(
    ("build", "check", "cause"),
    [
        ("", "true", "opened none of the programs"),
        ("-fsanitize=address -c a.c; cc -nostdlib -shared a.o", "", "took no decision"),
    ],
    ids=["check", "no_decision"],
)
def test_run_refuses_before_it_trains(cli, record, tree, tmp_path, build, check, cause):
    recording = record(f"cc -Oz -fPIC {build or '-shared a.c'}")
    options = ["--out", tmp_path / "out", *([f"--check={check}"] if check else [])]
    assert cause in cli.refusal("run", recording, *options)
    assert not (tmp_path / "out/corpus").exists()


def test_a_clang_without_the_channel_is_refused_at_once(cli, record, tree, toolchain, tmp_path):
    """As that of Emscripten 3.1.6, which has no headers and is too old for the launcher."""
    clang = tmp_path / "sdk/bin/clang"
    clang.parent.mkdir(parents=True)
    source = f"""#include <string.h>
    #include <unistd.h>
    int main(int count, char **words) {{
      while (count--) if (strstr(words[count], "-inliner-interactive")) words[count] = "-unknown";
      return execv(words[0] = "{toolchain.clang}", words); }}"""
    tree.write({"old.c": source}).run(toolchain.clang, "old.c", "-o", clang)
    recording = record("cc -Oz -fPIC -shared a.c")
    index = recording / "mlinline-recording.json"
    index.write_text(index.read_text().replace(f'"{toolchain.clang}"', f'"{clang}"'))
    said = cli.refusal("run", recording, "--out", tmp_path / "out", env={"MLINLINE_LLVM": ""})
    assert "lacks LLVM's channel" in said and "Replaying" not in said
