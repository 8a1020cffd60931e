"""Compiles a repository's .proto files, and presents each as a module under `PB`."""

import ast
import contextlib
import hashlib
import importlib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import google.protobuf
from google.protobuf import descriptor_pb2, descriptor_pool
from google.protobuf.internal import builder

from recipe_lite.errors import UsageError
from recipe_lite.files import write_atomically
from recipe_lite.repo import Repo, files_under

_WELL_KNOWN = "google/protobuf/"
_INLINE = "INLINE_PROPERTIES_PROTO"


class _Source(NamedTuple):
    path: Path
    text: bytes


def pb(name: str) -> Any:
    """Returns the module `PB.<name>`, which exists only at run time."""
    return importlib.import_module(f"PB.{name}")


class Protos:
    """The descriptors of a repository's protos, and of the few that the engine brings."""

    def __init__(self, repo: Repo) -> None:
        compiled = descriptor_pb2.FileDescriptorSet.FromString(_descriptor_set(repo))
        self._files = {file.name: file for file in compiled.file}
        self.modules = {
            "PB." + name.removesuffix(".proto").replace("/", "."): name for name in self._files
        }

    def populate(self, module: ModuleType) -> None:
        """Does for `module` what protoc's generated Python would."""
        file = self._files[self.modules[module.__name__]]
        for needed in file.dependency:
            name = needed.removesuffix(".proto").replace("/", ".")
            importlib.import_module(
                f"{name}_pb2" if needed.startswith(_WELL_KNOWN) else f"PB.{name}"
            )
        descriptor = descriptor_pool.Default().AddSerializedFile(file.SerializeToString())
        symbols = vars(module)
        symbols["DESCRIPTOR"] = descriptor
        builder.BuildMessageAndEnumDescriptors(descriptor, symbols)
        builder.BuildTopDescriptorsAndMessages(descriptor, module.__name__, symbols)


def _roots(repo: Repo) -> list[tuple[str, Path]]:
    """Returns each folder of protos, after the prefix by which its files are imported."""
    return [
        (f"recipes/{repo.name}/", repo.root / "recipes"),
        (f"recipe_modules/{repo.name}/", repo.root / "recipe_modules"),
        ("", repo.root / "recipe_proto"),
        ("", Path(__file__).with_name("proto")),
    ]


def _sources(repo: Repo) -> Iterator[tuple[str, _Source]]:
    """Yields every proto, under the name by which it is imported."""
    for prefix, folder in _roots(repo):
        for path in files_under(folder, (".proto", ".py"), skip=(".expected", ".resources")):
            name = prefix + path.relative_to(folder).with_suffix(".proto").as_posix()
            text = path.read_bytes()
            if path.suffix == ".proto":
                yield name, _Source(path, text)
            elif _INLINE.encode() in text:
                header = f'syntax = "proto3"; package {_required_package(name)};'
                for node in ast.parse(text, path).body:
                    if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == _INLINE:
                        yield name, _Source(path, (header + ast.literal_eval(node.value)).encode())


def _descriptor_set(repo: Repo) -> bytes:
    sources = dict(_sources(repo))
    key = hashlib.sha256(repr((google.protobuf.__version__, sources)).encode()).digest()
    cache = repo.root / ".recipe_deps" / "lite-protos"
    with contextlib.suppress(OSError):
        cached = cache.read_bytes()
        # The seal covers the body too, so a damaged cache is simply compiled again.
        seal, body = cached[: len(key)], cached[len(key) :]
        if seal == hashlib.sha256(key + body).digest():
            return body
    body = _compile(sources)
    with contextlib.suppress(OSError):  # A read-only checkout compiles every time.
        write_atomically(cache, hashlib.sha256(key + body).digest() + body)
    return body


def _compile(sources: dict[str, _Source]) -> bytes:
    import subprocess
    import sys
    import tempfile

    with tempfile.TemporaryDirectory() as tree:
        for name, source in sources.items():
            Path(tree, name).parent.mkdir(parents=True, exist_ok=True)
            Path(tree, name).write_bytes(source.text)
        protoc = [sys.executable, "-I", "-m", "grpc_tools.protoc", "-I.", "-ocompiled"]
        done = subprocess.run([*protoc, *sources], cwd=tree, capture_output=True, text=True)
        if done.returncode:
            report = re.sub(
                r"(?m)^[^:\n]+",
                lambda name: str(sources[name[0]].path) if name[0] in sources else name[0],
                done.stderr.rstrip(),
            )
            raise UsageError(f"the protos do not compile:\n{report}")
        compiled = Path(tree, "compiled").read_bytes()

    for file in descriptor_pb2.FileDescriptorSet.FromString(compiled).file:
        required = _required_package(file.name)
        if required and file.package != required:
            raise UsageError(f"{sources[file.name].path} must say `package {required};`")
    return compiled


def _required_package(name: str) -> str | None:
    """Returns the package that LUCI's engine demands of a recipe's or a module's proto."""
    parts = os.path.splitext(name)[0].split("/")
    if parts[0] == "recipe_modules" and parts[3:4] not in (["examples"], ["tests"]):
        return ".".join(parts[:-1])
    return ".".join(parts) if parts[0] in ("recipes", "recipe_modules") else None
