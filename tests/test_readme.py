"""The Chinese README stays in step with the English one."""

import re

from tools.check_docs import ROOT, blocks_of

ENGLISH, CHINESE = ROOT / "README.md", ROOT / "README.zh-CN.md"


def found(pattern, page):
    return re.findall(pattern, page.read_text("utf-8"), re.MULTILINE)


def test_both_have_the_same_code_blocks():
    assert blocks_of(ENGLISH) == blocks_of(CHINESE) != []


def test_both_have_the_same_sections_links_and_numbers():
    assert found("^#+", ENGLISH) == found("^#+", CHINESE)
    for pattern in (r"\]\(((?!README)[^)]+)\)", r"[0-9]+(?:\.[0-9]+)*"):
        assert set(found(pattern, ENGLISH)) == set(found(pattern, CHINESE))


def test_the_links_lead_to_files():
    for link in found(r"\]\((?!https:)([^)#]+)", ENGLISH):
        assert (ROOT / link).is_file(), link
