from recipe_engine import recipe_test_api


class OvenTestApi(recipe_test_api.RecipeTestApi):
    def bread(self, weight=500.0):
        return self.m.json.output({"weight": weight, "crust": ["é", None, 1.5]})

    @recipe_test_api.mod_test_data
    @staticmethod
    def fuel(name):
        return name
