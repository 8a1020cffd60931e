"""The build that the recipe runs in. Off a builder, it is empty."""

from typing import Any

from recipe_lite.errors import no_options
from recipe_lite.modules import BuiltinApi
from recipe_lite.protos import pb
from recipe_lite.public.recipe_test_api import RecipeTestApi, TestData

PROPERTIES = pb("recipe_modules.recipe_engine.buildbucket.properties").InputProperties


class API(BuiltinApi):
    @property
    def build(self) -> Any:
        return self._properties.build

    @property
    def builder_name(self) -> str:
        return self.build.builder.builder


class TEST_API(RecipeTestApi):
    def ci_build(self, project: str = "project", bucket: str = "ci", **more: Any) -> TestData:
        return _build(project, bucket, **more)

    def try_build(self, project: str = "project", bucket: str = "try", **more: Any) -> TestData:
        return _build(project, bucket, **more)


def _build(
    project: str,
    bucket: str,
    builder: str = "builder",
    build_number: int = 0,
    build_id: int = 8945511751514863184,
    **other: Any,
) -> TestData:
    no_options("api.buildbucket.ci_build or try_build", other)
    builder_id = {"project": project, "bucket": bucket, "builder": builder}
    build = {"id": str(build_id), "number": build_number, "builder": builder_id}
    invocation = {"name": f"invocations/build:{build_id}", "update_token": "token"}
    return TestData(
        properties={"$recipe_engine/buildbucket": {"build": build}},
        luci_context={
            "realm": {"name": f"{project}:{bucket}"},
            "resultdb": {"current_invocation": invocation, "hostname": "rdbhost"},
        },
    )
