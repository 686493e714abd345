"""Drawings of trees."""

from xml.etree import ElementTree

from treeheap.forest import fit


def test_draw_shows_the_learned_nesting():
    members = {"all": "abcde", "most": "abc", "some": "ab"}
    forest = fit((query, item) for query, items in members.items() for item in items)
    assert forest.draw("most") == "● 3 items  [+most]\n├─ 2 items  [+some]\n│  ├─ a\n│  └─ b\n└─ c\n"
    assert forest.draw(depth=1, width=1) == "● 5 items  [+all]\n├─ 3 items  [+most]\n└─ … 2 more items\n"


def test_draw_escapes_names():
    forest = fit([("<b>&", "</text><script>"), ("<b>&", 'a"]; x -> y\\N\n\x1b')])
    texts = [node.text for node in ElementTree.fromstring(forest.draw(form="svg")) if node.text]
    assert texts == ["2 items  [+<b>&]", "</text><script>", 'a"]; x -> y\\N\\n\\x1b']
    assert '[label="a&quot;]; x -> y\\\\N\\\\n\\\\x1b"];' in forest.draw(form="dot")
