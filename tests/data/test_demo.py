from treeheap.data.demo import load_pronunciations


def test_load_pronunciations_returns_disjoint_training_and_test_words():
    train_pairs, test_pairs = load_pronunciations()
    assert ("tree", "T R IY") in train_pairs + test_pairs
    assert len(test_pairs) > 2000
    assert not dict(train_pairs).keys() & dict(test_pairs).keys()
