import pickle

import pytest

from treeheap.errors import CorruptFileError
from treeheap.text.learning import merge_profiles
from treeheap.text.profile import TextProfile


def test_a_profile_survives_storage_and_pickling(pipeline):
    assert TextProfile.from_bytes(pipeline.profile.to_bytes()) == pipeline.profile
    assert pickle.loads(pickle.dumps(pipeline)).profile == pipeline.profile


def test_from_bytes_rejects_other_data():
    with pytest.raises(CorruptFileError, match="profile"):
        TextProfile.from_bytes(b'{"level": "poem"}')


def test_a_profile_lists_no_rare_name_and_no_word_seen_once(build_pipeline, sentence_pairs):
    private = [
        (f"A dog {verb} with Okafor.", "Ein Hund ist bei Okafor.") for verb in ("runs", "sits", "limps")
    ]
    words = build_pipeline(sentence_pairs + private).profile.words.split()
    assert {"dog", "Italy"} <= set(words)
    assert not {"Okafor", "limps"} & set(words)


def test_merge_profiles_keeps_what_either_corpus_has(pipeline, build_pipeline):
    new = build_pipeline(
        [("the fjørd is deep.", "der Fjord ist tief."), ("the fjørd is wide.", "er ist breit.")]
    )
    merged = merge_profiles(pipeline.profile, new.profile)
    assert {"é", "ø"} <= set(merged.alphabet)
    assert {"dog", "fjørd"} <= set(merged.words.split())
    assert merged.case == "mixed"
