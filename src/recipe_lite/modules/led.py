"""Whether led launched this build."""

from recipe_lite.errors import Unsupported
from recipe_lite.modules import BuiltinApi
from recipe_lite.protos import pb

PROPERTIES = pb("recipe_modules.recipe_engine.led.properties").InputProperties


class API(BuiltinApi):
    @property
    def launched_by_led(self) -> bool:
        return bool(self._properties.led_run_id or self._properties.shadowed_bucket)

    @property
    def shadowed_bucket(self) -> str | None:
        return self._properties.shadowed_bucket or None

    def __call__(self, *command: str) -> None:
        raise Unsupported("api.led(...), which runs the led client")
