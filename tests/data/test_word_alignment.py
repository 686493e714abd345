from treeheap.data.word_alignment import align_words


def test_align_words_recovers_a_dictionary_despite_reordering(parallel_pairs, dictionary):
    sources, targets = ([text[:-1].split() for text in side] for side in zip(*parallel_pairs, strict=True))
    are_correct = [
        dictionary[source[source_index]] == target[target_index]
        for source, target, links in zip(sources, targets, align_words(sources, targets), strict=True)
        for source_index, target_index in links
    ]
    assert sum(are_correct) >= 0.99 * len(are_correct)
    assert sum(are_correct) >= 0.95 * sum(map(len, sources))


def test_align_words_accepts_no_pairs():
    assert align_words([], []) == []
