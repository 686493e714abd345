import pytest

from treeheap.data.encoding import get_constraints
from treeheap.data.profiles import adapt_profile, derive_profile
from treeheap.data.tokenizer import learn_tokenizer
from treeheap.text.pipeline import TextPipeline

LINE = "bage <b>bego</b> 4721 www.example.org bika 35."


@pytest.fixture(scope="module")
def sides(parallel_pairs):
    shared = [(f"bage Tom {number} bego.", f"Tom {number} fyn „öpå“.") for number in range(10)] * 20
    return list(zip(*parallel_pairs, *shared, ('bage "bego".', "fyn."), strict=True))


def test_derive_profile_recognizes_a_lexicon(pairs):
    profile = derive_profile(learn_tokenizer(*zip(*pairs, strict=True)), "lower", 10)
    assert (profile.level, profile.alphabet, profile.max_words) == ("word", "abcdefgh", 1)
    assert not profile.restores_case


def test_a_run_without_placeholders_gets_stand_ins_as_constraints(sides):
    tokenizer = learn_tokenizer(*sides)
    pipeline = TextPipeline(derive_profile(tokenizer, "mixed", 30))
    [unit] = pipeline.split_line(LINE).units
    assert unit.text == "bage bego 2 Tom bika 3."
    constraints = get_constraints(tokenizer, unit)
    assert sorted(tokenizer.target.get_tokens(constraints.counts)) == [" 2", " 3", " Tom"]
    assert pipeline.restore_unit(unit, unit.text) == LINE
    assert pipeline.prepare_source("bage „bego“.") == 'bage "bego".'


def test_get_constraints_counts_the_placeholder_tokens_of_the_source(sides):
    tokenizer = learn_tokenizer(*sides, placeholders=True)
    [unit] = (
        TextPipeline(adapt_profile(derive_profile(tokenizer, "mixed", 30), tokenizer)).split_line(LINE).units
    )
    constraints = get_constraints(tokenizer, unit)
    source_ids = [
        token_id for token_id in tokenizer.encode(unit.text) if token_id in tokenizer.placeholder_ids
    ]
    assert constraints.counts == dict.fromkeys(source_ids, 1)
    assert [tokenizer.target.get_tokens(pair) for pair in constraints.tag_pairs] == [["<tag1>", "</tag1>"]]
