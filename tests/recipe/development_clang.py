"""Usage: development_clang.py CLANG ARGUMENT...

Stands in for a Clang that links TFLite, which takes hours to build. The stock CLANG compiles and
gives its features through the interactive channel. This runs the model and writes the log.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

DECISION = {"name": "inlining_decision", "type": "int64_t", "port": 0, "shape": [1]}


class Heuristic:
    outputs = (DECISION,)

    def __call__(self, features):
        return [features["inlining_default"]]


class Model:
    def __init__(self, folder):
        from tflite_runtime.interpreter import Interpreter

        self._model = Interpreter(str(folder / "model.tflite"))
        self._model.allocate_tensors()
        self._listed = json.loads((folder / "output_spec.json").read_text())
        self.outputs = [o["tensor_spec"] | {"name": o["logging_name"]} for o in self._listed]

    def __call__(self, features):
        # LLVM feeds these three itself. Any other input that Clang lacks is a KeyError.
        features = features | {"discount": 0, "reward": 0, "step_type": 0}
        for tensor in self._model.get_input_details():
            value = features[tensor["name"].partition("action_")[2].partition(":")[0]]
            self._model.set_tensor(
                tensor["index"], np.full(tensor["shape"], value, tensor["dtype"])
            )
        self._model.invoke()
        index = {tensor["name"]: tensor["index"] for tensor in self._model.get_output_details()}
        names = ["{name}:{port}".format(**output["tensor_spec"]) for output in self._listed]
        return [self._model.get_tensor(index[name]) for name in names]


def take(argv, option):
    """Removes `-mllvm OPTION=VALUE`, and returns the value."""
    for at, word in enumerate(argv):
        if word.startswith(f"{option}="):
            del argv[at - 1 : at + 1]
            return word.partition("=")[2]
    return ""


def converse(questions, answers, log, agent):
    for line in questions:
        message = json.loads(line)
        if "features" in message:
            names = [feature["name"] for feature in message["features"]]
            header = {"features": [*message["features"], *agent.outputs]}
            log.write(json.dumps(header).encode() + b"\n")
            continue
        log.write(line)
        if "observation" in message:
            raw = questions.read(8 * len(names) + 1)[:-1]
            outputs = agent(dict(zip(names, np.frombuffer(raw, np.int64), strict=True)))
            log.write(raw + b"".join(output.tobytes() for output in outputs) + b"\n")
            answers.write(outputs[0].tobytes())


def main(argv):
    assert take(argv, "-enable-ml-inliner") == "development"
    log_file, model = take(argv, "-training-log"), take(argv, "-ml-inliner-model-under-training")
    agent = Model(Path(model)) if model else Heuristic()
    with tempfile.TemporaryDirectory() as scratch:
        for end in ("in", "out"):
            os.mkfifo(f"{scratch}/channel.{end}")
        for option in (
            "-enable-ml-inliner=release",
            "-inliner-interactive-include-default",
            f"-inliner-interactive-channel-base={scratch}/channel",
        ):
            argv += ["-mllvm", option]
        with (
            open(f"{scratch}/channel.in", "r+b", buffering=0) as answers,
            open(f"{scratch}/channel.out", "r+b", buffering=0) as writing_end,
            open(f"{scratch}/channel.out", "rb") as questions,
            open(log_file, "wb") as log,
        ):
            # Clang alone keeps a writing end, so the questions end when it does.
            clang = subprocess.Popen(argv, pass_fds=[writing_end.fileno()])
            writing_end.close()
            try:
                converse(questions, answers, log, agent)
                return clang.wait()
            finally:
                clang.kill()


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
