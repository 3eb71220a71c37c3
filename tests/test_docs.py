"""The manual says what the code does."""

import re
import runpy
from pathlib import Path

from sift_dask.workflows.recipes import read_recipe

ROOT = Path(__file__).parent.parent


def test_the_generated_tables_are_current():
    for path, text in runpy.run_path(str(ROOT / "docs/generate.py"))["pages"]().items():
        assert path.read_text() == text, "run python docs/generate.py"


def test_every_link_leads_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / link).exists(), f"{page.name} links to {link}"


def test_every_recipe_is_valid():
    recipes = [read_recipe(path, {}) for path in ROOT.glob("pipelines/*.toml")]
    assert {"segment", "population"} <= {each.command for each in recipes}
