"""Runs in a Python that has TensorFlow. Usage: to_tensorflow.py FOLDER

Turns FOLDER/policy.npz into FOLDER/model, and writes to FOLDER/decisions.npz what the SavedModel
and the TFLite model, each read back from its file, decide.
"""

import json
import sys
from pathlib import Path
from typing import Any

try:
    import numpy as np
    import tensorflow as tf
except ImportError as error:
    print(error)
    sys.exit(3)

DECISION, SELECTOR = "inlining_decision", "model_selector"
WITH_SELECTOR = "with-selector"


def activate(sums: Any, shift: int, bits: int) -> Any:
    """`sums >> shift`, clamped to `bits` bits. TFLite can neither shift nor divide an int64."""
    values = tf.zeros_like(sums)
    for bit in reversed(range(min(bits, 63 - shift))):
        step = tf.constant(1 << (bit + shift), tf.int64)
        is_set = tf.cast(sums >= step, tf.int64)
        sums -= is_set * step
        values += is_set * (1 << bit)
    return values


def save(policy: Any, names: list[str], folder: Path) -> None:
    def action(*features: Any) -> dict[str, Any]:
        chosen = tf.gather(tf.concat(features, 0), policy["input_feature"])
        values = tf.cast(chosen > policy["input_threshold"], tf.int64)
        for index, shift in enumerate(policy["shifts"].tolist()):
            # Nor has it a matrix product for them.
            products = policy[f"weight{index}"].T.astype(np.int64) * tf.reshape(values, [1, -1])
            sums = tf.reduce_sum(products, 1) + policy[f"bias{index}"].astype(np.int64)
            values = activate(sums, shift, int(policy["activation_bits"]))
        return {DECISION: tf.cast(values > 0, tf.int64)}

    def selected(selector: Any, *features: Any) -> dict[str, Any]:
        # XLA drops an input that nothing reads. Zero stands for no selector, which is an error.
        is_given = tf.reduce_any(tf.not_equal(tf.cast(selector, tf.int64), 0))
        return {DECISION: action(*features)[DECISION] * tf.cast(is_given, tf.int64)}

    def write(function: Any, specs: list[Any], place: Path) -> None:
        module = tf.Module()
        module.action = tf.function(function, input_signature=specs, autograph=False)
        tf.saved_model.save(module, str(place), signatures={"action": module.action})

    specs = [tf.TensorSpec([1], tf.int64, name) for name in names]
    write(action, specs, folder)
    # LLVM fails if it gets a selector for a model without that input, and the other way round.
    write(selected, [tf.TensorSpec([2], tf.uint64, SELECTOR), *specs], folder / WITH_SELECTOR)
    converter = tf.lite.TFLiteConverter.from_saved_model(str(folder))
    (folder / "model.tflite").write_bytes(converter.convert())


def main() -> None:
    scratch = Path(sys.argv[1])
    folder, policy = scratch / "model", dict(np.load(scratch / "policy.npz"))
    names, rows = policy["names"].tolist(), policy["features"][:, :, None]
    save(policy, names, folder)

    # LLVM finds the tensors by these names.
    lite = tf.lite.Interpreter(str(folder / "model.tflite"))
    lite.allocate_tensors()
    indices = {tensor["name"]: tensor["index"] for tensor in lite.get_input_details()}
    inputs = [indices[f"action_{name}:0"] for name in names]
    (output,) = lite.get_output_details()
    name, _, port = output["name"].rpartition(":")
    spec = {"name": name, "port": int(port), "type": "int64_t", "shape": [1]}
    listing = [{"logging_name": DECISION, "tensor_spec": spec}]
    (folder / "output_spec.json").write_text(json.dumps(listing, indent=2) + "\n")

    def ask_lite(row: Any) -> Any:
        for index, value in zip(inputs, row, strict=True):
            lite.set_tensor(index, value)
        lite.invoke()
        return lite.get_tensor(output["index"])[0]

    def ask_saved(place: Path, **more: Any) -> Any:
        loaded = tf.saved_model.load(str(place), tags=["serve"])

        def ask(row: Any) -> Any:
            features = dict(zip(names, tf.unstack(row), strict=True))
            return loaded.signatures["action"](**features, **more)[DECISION][0]

        return tf.function(lambda rows: tf.map_fn(ask, rows), autograph=False)(rows).numpy()

    selector = {SELECTOR: tf.constant([2**63, 0], tf.uint64)}
    np.savez(
        scratch / "decisions.npz",
        saved_model=ask_saved(folder),
        with_selector=ask_saved(folder / WITH_SELECTOR, **selector),
        tflite=[ask_lite(row) for row in rows],
    )


if __name__ == "__main__":
    main()
