#!/usr/bin/env python3
"""Runs the builders of infra/config on loopback, under LUCI's own code. See docs/deploying.md."""

import argparse
import subprocess
import sys
import time
from pathlib import Path

import bootstrap
from rehearsal import services
from rehearsal.bot import CONFIG, Bot, Engine, find
from rehearsal.scenes import WRITABLE, Scenes
from rehearsal.services import RehearsalError


def _existing(text: str) -> Path:
    # Not resolved: a virtual environment's Python is a link.
    path = Path(text).expanduser().absolute()
    if not path.exists():
        raise argparse.ArgumentTypeError(f"{path} does not exist")
    return path


def _play(scenes: Scenes, only: str) -> int:
    """Prints each scene's result and evidence, and returns the exit code."""
    chosen = [(claim, scene) for claim, scene in scenes if only in claim]
    if not chosen:
        titles = "".join(f"\n  {claim}" for claim, _ in scenes)
        raise RehearsalError(f"no scene's title has {only!r}. Give --only a part of one:{titles}")
    results = []
    for claim, scene in chosen:
        start = time.monotonic()
        try:
            result, evidence = "ok", scene()
        except RehearsalError as error:
            result, evidence = "FAILED", str(error)
        results.append(result)
        print(
            f"{result:<7}{claim} ({time.monotonic() - start:.0f} s)\n{'':7}{evidence}", flush=True
        )
    print(f"{results.count('ok')} passed, {results.count('FAILED')} failed")
    return int("FAILED" in results)


def _rehearse(engine: Engine, out: Path, only: str, clones: Path | None) -> int:
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise RehearsalError(f"{out} is not an empty folder. Delete it, or choose another --out")
    out.mkdir(parents=True, exist_ok=True)
    install = bootstrap.ROOT / "tools/install_luci_clients.sh"
    clients = Path(subprocess.check_output([install], text=True).strip())
    account = find(r'(?s)name: "prod".*?service_account: "(.*?)"', CONFIG)
    with services.running(clients, out, {WRITABLE: f"user:{account}"}) as served:
        return _play(Scenes(Bot(engine, clients, served, out), served, out, clones), only)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    for flag, meaning in (
        ("--engine", "a checkout of luci/recipes-py"),
        ("--python", "a Python with the packages of that checkout's .vpython3"),
        ("--protoc", "a protoc no newer than that Python's protobuf"),
    ):
        parser.add_argument(flag, type=_existing, required=True, metavar="PATH", help=meaning)
    parser.add_argument("--out", type=Path, required=True, help="a new folder for builds and logs")
    parser.add_argument(
        "--only", default="", metavar="TEXT", help="play only the scenes with this in their title"
    )
    parser.add_argument(
        "--clones",
        type=_existing,
        metavar="DIR",
        help="also train on the code bases of general.json, each cloned to DIR/<its name>",
    )
    args = parser.parse_args()
    try:
        return _rehearse(
            Engine(args.engine, args.python, args.protoc),
            args.out.absolute(),
            args.only,
            args.clones,
        )
    except (RehearsalError, bootstrap.BootstrapError, subprocess.CalledProcessError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
