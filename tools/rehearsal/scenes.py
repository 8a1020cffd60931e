"""The builds of a rehearsal, and what each must show. A scene returns its evidence."""

import functools
import json
import shutil
import subprocess
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import bootstrap

from rehearsal.bot import Bot, Build
from rehearsal.services import CUT_DOWNLOAD, KILL_AT, RehearsalError, Services

PROD = "prod/clang-ml-training"
CI = "ci/clang-ml-training"
# Among a builder's changes, this puts tests/data/demo in the place of its own code base.
DEMO = {"on_demo": True}

# The builders to run, each with the properties that the rehearsal changes.
BUILDERS: dict[str, dict[str, Any]] = {
    PROD: DEMO | {"rounds": 0},
    CI: DEMO | {"rounds": 2},
    "try/clang-ml-training": DEMO,
    "prod/clang-ml-training-general": {"rounds": 0},
    "ci/clang-ml-training-general": {"rounds": 1},
    "try/clang-ml-training-general": {},
}

# The prod account may write under this prefix, and nowhere else.
WRITABLE = "mlinline"
_PREFIX = f"{WRITABLE}/model/inlining"
_NOT_FUCHSIA = dict.fromkeys(("manifest", "project", "remote", "architectures", "num_iterations"))
_SUMMARY_BYTES = 4000
_BUDGET_S = 120  # For the public code bases, in the place of prod's half hour.


def expect(holds: object, otherwise: str) -> None:
    if not holds:
        raise RehearsalError(otherwise)


def ended(build: Build, status: str, words: str) -> str:
    """Checks a build's status and summary. Returns both, the summary by its line with `words`."""
    told = f"{build.status}: {build.summary}"
    expect(build.status == status and words in build.summary, f"not {status}, {words!r}: {told}")
    expect(len(build.summary.encode()) <= _SUMMARY_BYTES, f"too long for Buildbucket: {told}")
    line = next(line for line in build.summary.splitlines() if words in line)
    return f"{status}: {line.removeprefix('- ')}"


class Scenes:
    """Later scenes use the models and the packages of earlier ones."""

    def __init__(self, bot: Bot, services: Services, folder: Path, clones: Path | None) -> None:
        self._bot, self._services, self._folder = bot, services, folder
        self._clones = clones
        self._builds: dict[str, Build] = {}
        self._source = shutil.copytree(bootstrap.ROOT / "tests/data/demo", folder / "demo")
        self._git("init")
        self._git("add", ".")
        self._commit()

    def __iter__(self) -> Iterator[tuple[str, Callable[[], str]]]:
        for name in BUILDERS:
            does = "publishes seven packages" if name.startswith("prod/") else "publishes nothing"
            yield f"{name} {does}", functools.partial(self._builder, name)
        yield "led starts from digests, outlasts a cut download, and publishes nothing", self._led
        yield "a build killed before its release is committed changes no ref", self._killed_early
        yield "a build killed between two refs is completed by the next", self._killed_late
        yield "each tag resolves to one instance", self._tags_resolve
        yield "a worse model leaves `latest` where it is", self._worse_model
        yield "a failed gate", self._failed_gate
        yield "an infrastructure failure", self._unknown_digest
        yield "a cancellation", self._cancelled
        yield "prod, as configured, stops at once without the right to publish", self._no_right
        yield "a full disk stops a build at once", self._no_room
        if self._clones:
            title = "prod trains on its public code bases, from an empty cache"
            yield title, functools.partial(self._public_code_bases, self._clones)

    def _builder(self, name: str) -> str:
        changes = dict(BUILDERS[name])
        properties = self._demo() | changes if changes.pop("on_demo", False) else changes
        if name.endswith("-general"):
            properties = self._several() | changes
        if not name.startswith("prod/"):
            build = self._builds[name] = self._without_writing(name, properties)
            return ended(build, "SUCCESS", "Not published: only the prod bucket")
        build = self._builds[name] = self._bot.build(name, properties)
        told = ended(build, "SUCCESS", "Published 7 packages")
        self._latest_is(build)
        return f"{told} `cipd ensure` installs `latest` of each."

    def _public_code_bases(self, clones: Path) -> str:
        listed = json.loads((bootstrap.ROOT / "infra/config/general.json").read_bytes())
        bases = [each | {"git_url": str(clones / each["name"])} for each in listed["code_bases"]]
        properties = {
            "code_bases": bases,
            "budget_s": _BUDGET_S,
            "cipd_prefix": f"{_PREFIX}-public",
        }
        build = self._bot.build("prod/clang-ml-training-general", properties, cache="empty-cache")
        ended(build, "SUCCESS", "Published 7 packages")
        self._latest_is(build)
        return build.summary

    def _led(self) -> str:
        cut = {CUT_DOWNLOAD: str(self._folder / "download-was-cut")}
        build = self._without_writing(PROD, self._model_of(CI), led=True, env=cut)
        told = ended(build, "SUCCESS", "Not published: led")
        expect("train" not in build.steps, "it trained again")
        expect(build.steps.get("corpus|download corpus (2)") == "SUCCESS", "no second download")
        size = build.outputs["policy_bytes"]
        expect(size == self._builds[CI].outputs["policy_bytes"], "ci's model gives another size")
        return told

    def _killed_early(self) -> str:
        self._commit()
        told = self._kill("pkg-register *+mac-amd64.cipd *")
        self._latest_is(self._earlier(PROD))
        return told

    def _killed_late(self) -> str:
        self._kill(f"set-ref {_PREFIX}/mac-amd64 *")
        build = self._builds["completed"] = self._bot.build(PROD, self._model_of(PROD))
        told = ended(build, "SUCCESS", "Completed an earlier run's release")
        self._latest_is(build)
        expect(build.outputs["packages"] != self._builds[PROD].outputs["packages"], "no new model")
        return f"{told} {ended(build, 'SUCCESS', '`latest` moved').partition(' ')[2]}"

    def _tags_resolve(self) -> str:
        tags = [
            (package, entry["tag"], instance)
            for (package, instance), description in self._published().items()
            for entry in description.get("tags", ())
        ]
        expect(tags, "there are no tags")
        for package, tag, instance in tags:
            # The client refuses to install by a tag that is on two instances.
            installed = self._services.install(package, tag, self._folder / "tagged")
            expect(installed == instance, f"{package} {tag} names another instance")
        return f"{len(tags)} tags"

    def _worse_model(self) -> str:
        self._commit()
        build = self._bot.build(PROD, self._model_of(PROD))
        ended(build, "SUCCESS", "Published 7 packages")
        self._latest_is(self._earlier("completed"))
        return ended(build, "SUCCESS", "`latest` stays")

    def _failed_gate(self) -> str:
        self._commit()
        build = self._without_writing(PROD, self._model_of(CI) | {"min_gain_percent": 99})
        expect(build.steps.get("evaluate") == "FAILURE", f"evaluate is not red: {build.summary}")
        return ended(build, "FAILURE", "Not published: the gate failed")

    def _unknown_digest(self) -> str:
        build = self._without_writing(PROD, self._demo() | {"corpus_cas": f"{'0' * 64}/80"})
        return ended(build, "INFRA_FAILURE", "Cannot download")

    def _cancelled(self) -> str:
        step = "corpus|build at -Oz"
        build = self._without_writing(PROD, self._demo(), cancel_at=step)
        expect("train" not in build.steps, "it went on")
        return ended(build, "CANCELED", "cancel")

    def _no_right(self) -> str:
        return self._stops_early({}, "may not publish")

    def _no_room(self) -> str:
        return self._stops_early(self._demo() | {"min_free_gb": 10**9}, "GB free")

    def _stops_early(self, properties: Mapping[str, Any], words: str) -> str:
        build = self._without_writing(PROD, properties)
        expect("checkout" not in build.steps, "it began its checkout")
        return ended(build, "INFRA_FAILURE", words)

    def _kill(self, command: str) -> str:
        build = self._bot.build(PROD, self._model_of(CI), env={KILL_AT: command})
        last = list(build.steps)[-1]
        expect(last.startswith("publish") and "summary" not in build.steps, f"it ended at {last}")
        expect(build.status == "INFRA_FAILURE", f"its status is {build.status}")
        return build.status

    def _without_writing(self, builder: str, properties: Mapping[str, Any], **how: Any) -> Build:
        before = self._published()
        build = self._bot.build(builder, properties, **how)
        expect(self._published() == before, "it changed CIPD")
        return build

    def _published(self) -> dict[tuple[str, str], Any]:
        """Every instance of a model's package, with its tags, refs and metadata."""
        cipd = self._services.cipd
        pins = [
            (package, entry["pin"]["instance_id"])
            for package in cipd("ls", WRITABLE, "-r") or ()
            if not package.endswith("/")
            for entry in cipd("instances", package, "-limit=0")["instances"]
        ]
        return {pin: cipd("describe", pin[0], "-version", pin[1]) for pin in pins}

    def _latest_is(self, build: Build) -> None:
        packages = build.outputs["packages"]
        expect(len(packages) == 7, f"the release has {len(packages)} packages")
        for package, instance in packages.items():
            root = self._folder / "latest" / package.replace("/", "+")
            installed = self._services.install(package, "latest", root)
            expect(installed == instance, f"`latest` of {package} is another release's")
            file = "policy.safetensors" if package == min(packages) else "InlinerSizeModel.cmake"
            expect((root / file).is_file(), f"{package} has no {file}")

    def _demo(self) -> dict[str, Any]:
        return _NOT_FUCHSIA | {"git_url": str(self._source), "check": ["{build}/demo"]}

    def _several(self) -> dict[str, Any]:
        demo = {"name": "demo", "git_url": str(self._source), "check": ["{build}/demo"]}
        tally = {"name": "tally", "source_dir": str(bootstrap.ROOT / "tests/data/tally")}
        return {"lto": "full", "code_bases": [demo | {"held_out": True}, tally]}

    def _model_of(self, builder: str) -> dict[str, Any]:
        outputs = self._earlier(builder).outputs
        return self._demo() | {name: outputs[name] for name in ("corpus_cas", "policy_cas")}

    def _earlier(self, name: str) -> Build:
        build = self._builds.get(name)
        if not build or build.status != "SUCCESS":
            raise RehearsalError(f"it needs the build `{name}` of an earlier scene")
        return build

    def _commit(self) -> None:
        """Makes a new revision of the same code."""
        self._git("commit", "--allow-empty", "--no-verify", "--no-gpg-sign", "-m", "Rehearse")

    def _git(self, *arguments: str) -> None:
        author = ["-c", "user.name=Rehearsal", "-c", "user.email=rehearsal@example.invalid"]
        subprocess.run(
            ["git", "-C", self._source, *author, *arguments], check=True, capture_output=True
        )
