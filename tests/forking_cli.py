"""Runs `mlinline` commands in forks of one Python that has done the imports.

Most commands of the tests take less time than those. A request is a line of JSON on standard input,
and its answer the exit code.
"""

import json
import os
import sys


def become(request):
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    for number, file in enumerate(request["outputs"], 1):
        os.dup2(os.open(file, os.O_WRONLY), number)
    os.chdir(request["cwd"])
    os.environ.update(request["env"])
    sys.argv[1:] = request["arguments"]


if __name__ == "__main__":
    import signal

    import pydantic.types  # noqa: F401

    import mlinline.train.counterfactual  # noqa: F401 - JAX starts no thread until it computes.
    from mlinline import cli

    cli.loaded()
    for line in sys.stdin:
        if not (child := os.fork()):
            become(json.loads(line))
            signal.alarm(900)
            cli.main()
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
