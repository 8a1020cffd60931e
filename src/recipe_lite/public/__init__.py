"""The package that recipes import as `recipe_engine`. Its names are LUCI's."""
