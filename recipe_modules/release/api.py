import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from PB.go.chromium.org.luci.buildbucket.proto import common
from PB.mlinline.training import Verdict
from PB.recipe_engine.result import RawResult
from PB.recipes.mlinline.clang_ml_training import InputProperties
from recipe_engine import recipe_api
from recipe_engine.config_types import Path

from . import latest, summary, ways


@dataclasses.dataclass(frozen=True)
class Release:
    # The policy's instance, then the platforms'. Empty if the release was already complete.
    instances: list[Any]
    tag: str
    # Whether it holds this run's model, and not that of an earlier run of the same revision.
    is_ours: bool
    # What became of `latest`, if another model had it.
    about_latest: str = ""


class ReleaseApi(recipe_api.RecipeApi):
    def check_right(self, props: InputProperties, codebase: Any) -> None:
        """Asks CIPD whether a build that is to publish there will be allowed to.

        Args:
            props: The recipe's properties.
            codebase: The code base, or its class.

        Raises:
            InfraFailure: if it will not.
        """
        prefix = _prefix(props, codebase)
        if (
            self.m.infra.on_builder
            and not self._refusal(props)
            and not self.m.cipd_util.may_write(prefix)
        ):
            self.m.step.active_result.presentation.status = self.m.step.EXCEPTION
            raise self.m.step.InfraFailure(
                f"This builder's account may not publish to `{prefix}`. "
                "Give it the WRITER role there with `cipd acl-edit`, or set `cipd_prefix`."
            )

    def wanted(self, props: InputProperties) -> bool:
        """Whether the properties ask for packages, and not just for a verdict."""
        return props.publish or not props.HasField("publish")

    def fetch_latest(
        self, props: InputProperties, codebase: Any, platforms: Sequence[str], to_train: bool
    ) -> latest.Held | None:
        """The latest stage: installs the release that a new one would replace, if there is one.

        Args:
            props: The recipe's properties.
            codebase: The code base.
            platforms: Those of a whole release.
            to_train: Whether it is wanted even by a build that will not publish.

        Raises:
            InfraFailure: if it cannot be had, and this build is to publish.
        """
        if (refusal := self._refusal(props)) and not to_train:
            return None
        with self.m.step.nest("latest") as stage:
            try:
                found = latest.holder(self.m, _prefix(props, codebase), sorted(platforms))
                return latest.fetched(self.m, "latest", found) if found else None
            except self.m.step.InfraFailure as failure:
                if failure.was_cancelled or not refusal:
                    raise
                # An account that publishes nothing may not be allowed to read there.
                stage.status, stage.step_text = self.m.step.WARNING, "going on without it"
                return None

    def conclude(
        self,
        props: InputProperties,
        codebase: Any,
        policy: Any,
        packages: Mapping[str, Path],
        verdict: Verdict,
        held: latest.Held | None,
    ) -> RawResult:
        """The publish stage, if this build may publish. Returns the result of the build.

        `held` is what `fetch_latest` gave, and the candidate in use in the verdict.
        """
        outputs = {
            "passed": verdict.passed,
            "baseline_bytes": verdict.baseline_bytes,
            "policy_bytes": verdict.policy_bytes,
            "gain_percent": round(verdict.gain_percent, 2),
            "flags": verdict.flags,
            "winner": verdict.winner,
            "packages": {},
        }
        refusal = self._refusal(props) if verdict.passed else "the gate failed"
        if refusal:
            outcome = [f"Not published: {refusal}."]
        else:
            prefix = _prefix(props, codebase)
            folders = {prefix: policy.dir} | {
                f"{prefix}/{p}": packages[p] for p in sorted(packages)
            }
            with self.m.step.nest("publish") as stage:
                ways.mark(self.m, policy.dir, verdict.stage)
                tag = self._tag(codebase, policy)
                release = self._publish(folders, tag, codebase, policy.provenance, verdict, held)
                for instance in release.instances:
                    outputs["packages"][instance.package] = instance.id
                    if self.m.infra.on_builder:
                        stage.links[instance.package] = self.m.cipd_util.location(instance)
            store = (
                "CIPD" if self.m.infra.on_builder else summary.code(self.m.cipd_util.local_store)
            )
            outcome = summary.outcome(release, store)
        model = f"CAS {policy.digest}" if self.m.infra.on_builder else policy.dir
        text = summary.render(verdict, model, outcome)
        status = self.m.step.SUCCESS if verdict.passed else self.m.step.FAILURE
        step = self.m.step.empty(
            "summary", status, log_text=text, log_name="summary", raise_on_failure=False
        )
        step.presentation.properties.update(outputs)
        return RawResult(
            status=common.SUCCESS if verdict.passed else common.FAILURE, summary_markdown=text
        )

    def _refusal(self, props: InputProperties) -> str:
        """Why this build must not publish even a good model, or ""."""
        if not self.wanted(props):
            return "`publish` is false"
        # led's copy of a prod build can be in a bucket of that name too.
        if self.m.led.launched_by_led:
            return "led launched this build"
        if self.m.runtime.is_experimental:
            return "this build is experimental"
        if self.m.infra.on_builder and self.m.buildbucket.build.builder.bucket != "prod":
            return "only the prod bucket publishes"
        return ""

    def _tag(self, codebase: Any, policy: Any) -> str:
        if self.m.infra.on_builder and codebase.in_git:
            return f"git_revision:{codebase.revision}"
        # A user who trains the same code again wants the new model too.
        return f"version:{codebase.revision}-{policy.digest[:12]}"

    def _publish(
        self,
        folders: Mapping[str, Path],
        tag: str,
        codebase: Any,
        provenance: Any,
        verdict: Verdict,
        held: latest.Held | None,
    ) -> Release:
        """Publishes the first of `folders` as the policy, and the rest as its platforms.

        CIPD has no transactions, and a rerun trains another model. So the platforms go up first,
        under a tag that names their policy, and tagging the policy is the one step that commits
        a release. Whichever run comes after it finds those same platforms and finishes the job.
        """
        cipd = self.m.cipd_util
        prefix, *platforms = folders
        metadata = _metadata(provenance, verdict)
        version = tag.partition(":")[2]
        built = cipd.build(prefix, folders[prefix])
        policy = cipd.search(prefix, tag)
        if policy and cipd.search(prefix, f"released:{version}"):
            # Moving `latest` again could take it back from a newer release.
            return Release([], tag, policy == built.instance)

        link = f"policy:{(policy or built.instance).id}/{version}"
        if policy:
            instances = [self._registered(package, link, tag) for package in platforms]
        else:
            files = [cipd.build(package, folders[package]) for package in platforms]
            instances = [cipd.register(file, link, metadata) for file in files]
        untagged = [instance for instance in instances if self._lacks(instance, tag)]
        policy = policy or cipd.register(built, tag, metadata)
        if link != f"policy:{policy.id}/{version}":
            raise self.m.step.StepFailure(
                f"Another build published `{tag}` meanwhile. If it failed, run this one again."
            )
        for instance in untagged:
            cipd.set_tag(instance, tag)
        is_ours = policy == built.instance
        judged = (held, verdict) if held and is_ours else None
        choice = latest.choose(self.m, codebase, [*instances, policy], judged)
        for instance in choice.holders:
            cipd.set_ref(instance, latest.REF)
        cipd.set_tag(policy, f"released:{version}")
        return Release([policy, *instances], tag, is_ours, choice.reason)

    def _registered(self, package: str, link: str, tag: str) -> Any:
        instance = self.m.cipd_util.search(package, link)
        if not instance:
            raise self.m.step.StepFailure(
                f"Another recipe has published a policy with `{tag}`, and nothing says which "
                f"`{package}` was made from it. Train on another revision, or set `cipd_prefix`."
            )
        return instance

    def _lacks(self, instance: Any, tag: str) -> bool:
        holder = self.m.cipd_util.search(instance.package, tag)
        if holder and holder != instance:
            raise self.m.step.StepFailure(
                f"`{tag}` is on an instance of `{instance.package}` that holds another model. "
                "Take the tag off it, or train on another revision."
            )
        return not holder


def _prefix(props: InputProperties, codebase: Any) -> str:
    return props.cipd_prefix or codebase.default_prefix


def _metadata(provenance: Any, verdict: Verdict) -> dict[str, str]:
    return {
        "trainer": provenance.trainer,
        "compiler": provenance.compiler,
        "corpus_digest": provenance.corpus_digest,
        "seed": provenance.seed or "none",
        "baseline_bytes": str(verdict.baseline_bytes),
        "policy_bytes": str(verdict.policy_bytes),
        "gain_percent": f"{verdict.gain_percent:.2f}",
    }
