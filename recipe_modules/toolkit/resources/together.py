"""Usage: together.py FILE. Runs toolkit commands side by side, and prints their answers.

FILE holds a JSON list of {label, cmd, cwd, env, path}. `path` goes in front of PATH.
"""

import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

# Each may start a compiler on every core. More at once would only use up the memory.
MOST_AT_ONCE = 4


def answer(call: dict[str, Any]) -> Any:
    path = os.pathsep.join([*call["path"], *os.get_exec_path()])
    env = {**os.environ, **call["env"], "PATH": path}
    with tempfile.TemporaryFile() as out:
        with subprocess.Popen(
            call["cmd"], cwd=call["cwd"], env=env, stdout=out, stderr=subprocess.PIPE
        ) as child:
            for line in child.stderr or ():
                os.write(2, f"{call['label']}: ".encode() + line)
        out.seek(0)
        return json.loads(out.read() or json.dumps({"error": f"it ended with {child.returncode}"}))


if __name__ == "__main__":
    with ThreadPoolExecutor(min(MOST_AT_ONCE, os.cpu_count() or 1)) as pool:
        print(json.dumps(list(pool.map(answer, json.loads(Path(sys.argv[1]).read_bytes())))))
