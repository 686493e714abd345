import pytest

import treeheap


def test_evaluate_score_and_audit_read_feature_tags(train_briefly, pairs, write_corpus, tmp_path):
    rows = [
        (word, word + suffix, tags)
        for word, _ in pairs[:60]
        for suffix, tags in (("", "N;SG"), ("h", "N;PL"))
    ]
    translator = treeheap.load(train_briefly(rows))
    corpus = write_corpus([(word + "ab", target + "x", tags) for word, target, tags in rows[:6]])
    result = treeheap.evaluate(translator, corpus, beam=1, features=3, errors=tmp_path / "errors.tsv")
    assert result["sources"] == 6 and "\tfeatures\t" in (tmp_path / "errors.tsv").read_text(encoding="utf-8")
    assert treeheap.evaluate(translator, corpus, beam=1) == result  # standard tags need no option
    assert treeheap.audit(translator, corpus, beam=1, features=3)["nll"] == pytest.approx(
        result["nll"], abs=1e-4
    )
    singular, plural = treeheap.score(translator, [("abc", "abch", "N;SG"), ("abc", "abch", "N;PL")])
    assert (plural["source"], plural["features"]) == ("abc", "N;PL") and singular["score"] != plural["score"]
    with pytest.raises(treeheap.TreeheapError, match="trained with feature tags"):
        treeheap.evaluate(translator, [("abc", "abch")])


@pytest.mark.parametrize("name", ["evaluate", "score", "audit"])
def test_commands_reject_features_for_a_run_without_them(invoke_cli, run, write_corpus, name):
    corpus = write_corpus([("abc", "A B C", "N;SG"), ("abd", "A B D", "N;PL")])
    process = invoke_cli(name, run, corpus, "--features", 3)
    assert process.returncode == 1 and "trained without feature tags; omit --features" in process.stderr


def test_audit_accepts_a_source_that_normalization_empties(translator, unseen_pairs):
    assert treeheap.audit(translator, [*unseen_pairs[:3], ("\u00ad", "A")], beam=1)["nll"] > 0
