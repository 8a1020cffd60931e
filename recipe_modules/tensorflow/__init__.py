"""TensorFlow as LLVM needs it: TFLite for training, XLA for release."""

from PB.recipe_modules.mlinline.tensorflow import properties

from .api import TensorflowApi as API
from .test_api import TensorflowTestApi as TEST_API

__all__ = ["API", "TEST_API"]

DEPS = [
    "docker",
    "infra",
    "recipe_engine/file",
    "recipe_engine/raw_io",
    "recipe_engine/properties",
    "recipe_engine/step",
]

PROPERTIES = properties.InputProperties
