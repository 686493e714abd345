from dataclasses import replace
from itertools import product

import pytest

from treeheap.text.features import split_features
from treeheap.text.learning import learn_profile
from treeheap.text.pipeline import TextPipeline
from treeheap.text.tasks import detect_task

SUBJECTS = {"A dog": "Ein Hund", "The woman": "Die Frau", "A child's cat": "Die Katze eines Kindes"}
VERBS = {"runs": "rennt", "is singing": "singt", "sits": "sitzt", "waits, quietly,": "wartet leise"}
PLACES = {
    "in a café": "in einem Café",
    'with the "brown" horse': "mit dem braunen Pferd",
    "in Italy": "in Italien",
    "in a sign: night": "in einem Schild: Nacht",
    "on a well-lit street (at night)": "auf einer hellen Straße",
}


@pytest.fixture(scope="session")
def sentence_pairs():
    rows = product(SUBJECTS.items(), VERBS.items(), PLACES.items())
    return [tuple(" ".join(words) + "." for words in zip(*row, strict=True)) for row in rows]


@pytest.fixture(scope="session")
def build_pipeline():
    """Return a function that learns a pipeline from pairs; keywords override fields of the profile."""

    def build(pairs, has_features=False, **fields):
        sources, targets = zip(*pairs, strict=True)
        texts = [split_features(source)[0] for source in sources] if has_features else sources
        task = detect_task(texts, targets, has_features)
        profile = learn_profile(sources, targets, task, has_features=has_features)
        fields = {
            "has_placeholders": task.level == "sentence",
            "is_decomposed": task.decomposes_source,
        } | fields
        return TextPipeline(replace(profile, **fields))

    return build


@pytest.fixture(scope="session")
def pipeline(build_pipeline, sentence_pairs):
    return build_pipeline(sentence_pairs, max_unit_length=120)


@pytest.fixture(scope="session")
def translate():
    """Return a function that translates a line with `model`, a function on strings that copies by default."""

    def translate_line(pipeline, text, model=str, **options):
        line = pipeline.split_line(text, **options)
        outputs = [
            unit.entries[0].text if unit.entries else pipeline.restore_unit(unit, model(unit.text))
            for unit in line.units
        ]
        return pipeline.join_line(line, outputs)

    return translate_line


@pytest.fixture(scope="session")
def get_inputs():
    """Return a function that lists the model's inputs for a line."""
    return lambda pipeline, text, **options: [
        unit.text for unit in pipeline.split_line(text, **options).units
    ]
