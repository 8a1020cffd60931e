"""Returns its properties as its summary."""

from google.protobuf import json_format
from PB.go.chromium.org.luci.buildbucket.proto import common
from PB.recipe_engine.result import RawResult
from PB.recipes.sample.options import InputProperties
from PB.shop.order import Order

DEPS = ["oven", "recipe_engine/json", "recipe_engine/led", "recipe_engine/properties"]
PROPERTIES = InputProperties


def RunSteps(api, props):
    values = json_format.MessageToDict(props, preserving_proto_field_name=True)
    return RawResult(status=common.SUCCESS, summary_markdown=api.json.dumps(values))


def GenTests(api):
    order = Order(size=Order.LARGE, loaves=2**40)
    yield api.test("message", api.properties(InputProperties(order=order), limits={"a": 2.0}))
    yield api.test("odd/name: ünïcode?", api.properties(revision="é\n", undeclared=1))
