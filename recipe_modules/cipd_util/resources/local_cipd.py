"""A CIPD repository in a folder, behind the few `cipd` commands that publishing uses.

STORE/<package>/+/ holds <instance ID>.cipd for each instance, and index.json with the tags,
metadata and refs. No package name can contain "+", so the folders never collide.
"""

import argparse
import base64
import contextlib
import fcntl
import hashlib
import json
import os
import shutil
import stat
import sys
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

MANIFEST = ".cipdpkg/manifest.json"
INDEX_VERSION = 1
SHA256_ALGORITHM = b"\x02"


class StoreError(Exception):
    pass


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a scratch name that becomes `path` if all goes well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{os.getpid()}.partial")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def pin_of(file: Path) -> dict[str, str]:
    with zipfile.ZipFile(file) as archive:
        package = json.loads(archive.read(MANIFEST))["package_name"]
    with file.open("rb") as stream:
        sha256 = hashlib.file_digest(stream, "sha256").digest()
    instance_id = base64.urlsafe_b64encode(sha256 + SHA256_ALGORITHM).decode().rstrip("=")
    return {"package": package, "instance_id": instance_id}


def add_entry(archive: zipfile.ZipFile, name: str, mode: int, content: bytes) -> None:
    entry = zipfile.ZipInfo(name)
    # CIPD reads this date, which is all zeros in a zip, as "no timestamp".
    entry.date_time = (1980, 0, 0, 0, 0, 0)
    entry.create_system = 3
    entry.external_attr = mode << 16
    archive.writestr(entry, content, zipfile.ZIP_DEFLATED)


def pkg_build(args: argparse.Namespace) -> dict[str, str]:
    if not args.input.is_dir():
        raise StoreError(f"{args.input} is not a folder")
    manifest = {
        "format_version": "1.1",
        "package_name": args.name,
        "install_mode": args.install_mode,
    }
    with replacing(args.out) as partial, zipfile.ZipFile(partial, "w") as archive:
        for path in sorted(args.input.rglob("*")):
            name = path.relative_to(args.input).as_posix()
            if path.is_symlink():
                add_entry(archive, name, stat.S_IFLNK | 0o400, os.fsencode(os.readlink(path)))
            elif path.is_file():
                mode = 0o500 if path.stat().st_mode & 0o111 else 0o400
                add_entry(archive, name, stat.S_IFREG | mode, path.read_bytes())
        add_entry(archive, MANIFEST, stat.S_IFREG | 0o400, json.dumps(manifest, indent=2).encode())
    return pin_of(args.out)


def read_index(folder: Path) -> dict[str, Any]:
    path = folder / "index.json"
    if not path.exists():
        return {"format_version": INDEX_VERSION, "instances": {}, "refs": {}}
    try:
        index = json.loads(path.read_bytes())
        version = index["format_version"]
    except (KeyError, TypeError, ValueError) as error:
        raise StoreError(f"{path} is damaged. Delete its folder and run again.") from error
    if version != INDEX_VERSION:
        raise StoreError(f"{path} has format {version}. Use the mlinline that wrote it.")
    return index


@contextlib.contextmanager
def editing(store: Path, package: str) -> Iterator[dict[str, Any]]:
    folder = store / package / "+"
    folder.mkdir(parents=True, exist_ok=True)
    with (store / ".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        index = read_index(folder)
        yield index
        with replacing(folder / "index.json") as partial:
            partial.write_text(json.dumps(index, indent=2, sort_keys=True) + "\n")


def pkg_register(args: argparse.Namespace) -> dict[str, str]:
    pin = pin_of(args.file)
    with editing(args.store, pin["package"]) as index:
        with replacing(args.store / pin["package"] / "+" / f"{pin['instance_id']}.cipd") as partial:
            shutil.copyfile(args.file, partial)
        entry = index["instances"].setdefault(pin["instance_id"], {"metadata": [], "tags": []})
        entry["metadata"] = sorted({*entry["metadata"], *args.metadata})
        entry["tags"] = sorted({*entry["tags"], args.tag})
    return pin


def search(args: argparse.Namespace) -> list[dict[str, str]]:
    instances = read_index(args.store / args.package / "+")["instances"]
    return [
        {"package": args.package, "instance_id": instance_id}
        for instance_id, entry in instances.items()
        if args.tag in entry["tags"]
    ]


def describe(args: argparse.Namespace) -> dict[str, Any] | None:
    index = read_index(args.store / args.package / "+")
    if not (instance_id := index["refs"].get(args.version)):
        return None
    tags = [{"tag": tag} for tag in index["instances"][instance_id]["tags"]]
    return {"pin": {"package": args.package, "instance_id": instance_id}, "tags": tags}


def unpack(args: argparse.Namespace) -> None:
    """Takes a package's file and its folder, and so on. The client has no such command."""
    for file, folder in zip(args.places[::2], args.places[1::2], strict=True):
        try:
            shutil.unpack_archive(file, folder, "zip")
        except (shutil.ReadError, zipfile.BadZipFile) as error:
            raise StoreError(f"{file} is damaged. Delete its folder and run again.") from error


def attach(args: argparse.Namespace) -> None:
    with editing(args.store, args.package) as index:
        entry = index["instances"].get(args.version)
        if entry is None:
            raise StoreError(f"{args.package} has no instance {args.version}")
        if args.command == "set-ref":
            index["refs"][args.ref] = args.version
        else:
            entry["tags"] = sorted({*entry["tags"], args.tag})


def parse(argv: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("store", type=Path)
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, run: Any, *arguments: str) -> argparse.ArgumentParser:
        subparser = commands.add_parser(name)
        subparser.set_defaults(run=run)
        subparser.add_argument("-json-output", type=Path, required=True)
        for argument in arguments:
            subparser.add_argument(argument)
        return subparser

    building = command("pkg-build", pkg_build, "-name", "-install-mode")
    building.add_argument("-in", dest="input", type=Path)
    building.add_argument("-out", type=Path)
    registering = command("pkg-register", pkg_register, "-tag")
    registering.add_argument("file", type=Path)
    registering.add_argument("-metadata", action="append", default=[])
    command("search", search, "package", "-tag")
    command("describe", describe, "package", "-version")
    command("unpack", unpack).add_argument("places", nargs="+")
    command("set-tag", attach, "package", "-version", "-tag")
    command("set-ref", attach, "package", "-version", "-ref")

    # One instance ID in 64 starts with "-", and argparse would take it for a flag.
    if "-version" in argv[:-1]:
        at = argv.index("-version")
        argv = [*argv[:at], f"-version={argv[at + 1]}", *argv[at + 2 :]]
    return parser.parse_args(argv)


def main() -> int:
    args = parse(sys.argv[1:])
    try:
        answer = {"result": args.run(args)}
    except (OSError, StoreError) as error:
        answer = {"error": str(error), "result": None}
    args.json_output.write_text(json.dumps(answer))
    return int("error" in answer)


if __name__ == "__main__":
    sys.exit(main())
