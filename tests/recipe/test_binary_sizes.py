"""The script that measures a Fuchsia build, on real objects."""

import json
import subprocess


def test_measures_what_was_linked_for_the_target(resource, toolchain, tmp_path, monkeypatch):
    clang, size = toolchain.clang, str(toolchain.tool("llvm-size"))
    expected = {"a b": 100, "-c": 3000, "d": 7}
    for name, count in (expected | {"host_tool": 1}).items():
        subprocess.run(
            [
                clang,
                "--target=x86_64-unknown-fuchsia",
                "-c",
                "-xassembler",
                "-",
                "-o",
                tmp_path / name,
            ],
            input=f".text\n.zero {count}\n.data\n.zero 50\n".encode(),
            check=True,
        )
    (tmp_path / "boot.efi").write_bytes(b"MZ")
    entries = [
        {"os": "fuchsia", "debug": name} for name in (*expected, "d", "not_built", "boot.efi")
    ]
    entries.append({"os": "linux", "debug": "host_tool"})
    (tmp_path / "binaries.json").write_text(json.dumps(entries))

    script = resource("fint", "binary_sizes")
    monkeypatch.setattr(script, "BATCH", 2)
    assert script.measure(size, tmp_path) == expected
