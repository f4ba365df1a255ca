import re

import pytest
import yaml
from harness import REPOSITORY

from guild_raytune.plan.options import TABLE

REFERENCE = (REPOSITORY / "docs/options.md").read_text()
PAGES = [
    p for pattern in ("*.md", "docs/*.md", "examples/*/*.md") for p in REPOSITORY.glob(pattern)
]


def test_the_reference_is_the_options_table():
    listed = re.findall(
        r"^\| `(.+?)` \| (.+?) \| (.+?) \|$", REFERENCE.partition("## Templates")[0], re.M
    )
    assert listed == [
        (n, row.metadata["shown"], row.metadata["meaning"]) for n, row in TABLE.items()
    ]


def test_the_reference_lists_each_template():
    for template in yaml.safe_load((REPOSITORY / "guild_raytune/templates/guild.yml").read_text()):
        (operation,), params = template["operations"], "`, `".join(template["params"])
        assert f"| `{template['config']}` | `{operation}` | `{params}` |" in REFERENCE


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(REPOSITORY)))
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (path or page.name)
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-").lower() for h in headings]
