from PB.recipes.mlinline.clang_ml_training import InputProperties
from recipe_engine import recipe_api

_GB = 10**9
_TIMEOUT_S = 60


class PreflightApi(recipe_api.RecipeApi):
    def check(self, props: InputProperties) -> None:
        """The preflight stage: checks the machine and its rights, and fetches the trainer.

        Args:
            props: The recipe's properties, after `options.check`. The work folder must be empty.

        Raises:
            InfraFailure: naming what is missing, and the cure.
        """
        codebase = self.m.codebase.kind(props)
        with self.m.step.nest("preflight"):
            self.m.release.check_right(props, codebase)
            programs = self.m.trainer.programs(props)
            if props.git_url or props.manifest or any(each.git_url for each in props.code_bases):
                programs.append("git")
            if self.m.infra.on_builder or props.manifest:
                programs.append("cipd")
            free_gb = (
                props.min_free_gb if props.HasField("min_free_gb") else codebase.default_free_gb
            )
            self._check_machine(programs, free_gb)
            if self.m.infra.on_builder:
                self.m.cas_util.upload(self.m.infra.work_dir, "try CAS")
            self.m.trainer.fetch(props)

    def _check_machine(self, programs: list[str], free_gb: int) -> None:
        folder = self.m.infra.work_dir
        step = self.m.step(
            "check programs and disk",
            ["vpython3", self.resource("inspect_machine.py"), folder, *programs],
            infra_step=True,
            timeout=_TIMEOUT_S,
            stdout=self.m.json.output(),
            step_test_data=self.test_api.machine,
        )
        problems = [
            f"`{program}` is not on this machine's PATH. Install it."
            for program in step.stdout["missing"]
        ]
        if step.stdout["free_bytes"] < free_gb * _GB:
            problems.append(
                f"`{folder}` has {step.stdout['free_bytes'] / _GB:,.1f} GB free, and the run asks "
                f"for {free_gb:,}. Make room, or lower `min_free_gb`."
            )
        if problems:
            step.presentation.status = self.m.step.EXCEPTION
            raise self.m.step.InfraFailure(" ".join(problems))
