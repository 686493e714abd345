from pathlib import Path

import pytest

from treeheap.config.conversion import convert_mapping, read_toml
from treeheap.config.schema import Config

RECIPES = sorted((Path(__file__).parents[2] / "recipes").glob("*.toml"))


@pytest.mark.parametrize("path", RECIPES, ids=lambda path: path.name)
def test_recipe_is_valid_and_sets_the_model_width(path):
    assert convert_mapping(Config, read_toml(path), path.name).dim
