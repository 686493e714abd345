import logging

import pytest

from treeheap.data.corpus import read_corpus


@pytest.fixture
def read_pairs(write_file, caplog):
    """A function that writes a file and returns its pairs. `caplog` receives all log messages."""
    caplog.set_level(logging.INFO, "treeheap")

    def read_content(name, content, **options):
        return list(read_corpus(write_file(name, content), **options))

    return read_content
