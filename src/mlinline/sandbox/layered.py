"""Usage: python -I -S layered.py sealed|open LAYER OWN... -- COMMAND...

Runs a command in a Layer, and ends as it ends. A process of its own does this so that commands can
run side by side, each with a tracer that needs no turn at our interpreter's lock.
"""

import os
import signal
import sys
import types


def main(kind: str, root: str, *words: str) -> int:
    # The packages' own __init__ files load NumPy and more, which takes longer than most commands.
    here = os.path.dirname(os.path.abspath(__file__))
    for name, folder in (("mlinline", os.path.dirname(here)), ("mlinline.sandbox", here)):
        sys.modules[name] = types.ModuleType(name)
        sys.modules[name].__path__ = [folder]
    from mlinline import errors
    from mlinline.sandbox import layer, leftovers, seal, tracer

    with open("/proc/self/environ", "rb") as stream:  # Python has since added to os.environ.
        env = dict(os.fsdecode(line).partition("=")[::2] for line in stream.read().split(b"\0"))
    env.pop("", None)
    at = words.index("--")
    files = layer.Layer(root, words[:at])
    sealed, jobs = (seal.Seal(files), None) if kind == "sealed" else (None, leftovers.Leftovers())
    try:
        code = tracer.run(words[at + 1 :], env, None, None, files, sealed, jobs)
    except errors.MlinlineError as error:
        print(f"error: {error}", file=sys.stderr)
        return 127
    if sealed:
        os.write(2, os.fsencode(seal.notes(sealed.refused)))
    if code < 0:
        os.kill(os.getpid(), signal.SIGKILL)  # To our caller, any signal means a crash.
    return code


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.exit(main(*sys.argv[1:]))
