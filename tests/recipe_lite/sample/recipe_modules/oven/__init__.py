from PB.recipe_modules.sample.oven import properties

DEPS = {"json": "recipe_engine/json", "run": "recipe_engine/step"}
PROPERTIES = properties.InputProperties
ENV_PROPERTIES = properties.EnvProperties
