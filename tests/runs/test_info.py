import json
from pathlib import Path

import pytest

import treeheap
from treeheap.runs.run import Run

FIXTURES = Path(__file__).with_name("format-1")


def test_info_describes_a_finished_run(run, pairs):
    result, opened = treeheap.info(run), Run.open(run)
    assert (result["state"], result["exported"], result["word_level"]) == ("finished", True, True)
    assert (result["source_tokenizer"], result["target_tokenizer"]) == ("chars", "symbols")
    assert result["pairs"] + result["valid_pairs"] == len(pairs)
    assert result["bytes"] == sum(
        (run / opened.get_stored_name(name)).stat().st_size for name in opened.files
    )
    assert result["valid_exact"] > 0.9
    assert result["training_data"]["lexicon_entries"] == len(pairs)
    assert result["training_data"]["source_hashes"] == 0


@pytest.mark.parametrize("state", ["finished", "unfinished"])
def test_info_command_reports_the_state_and_source_hashes_of_a_format_1_run(invoke_cli, state):
    text = invoke_cli("info", FIXTURES / state).stdout
    assert f"State       {state}" in text
    assert "1,425 hashes" in text
    assert "NLL 0.102, on 75 pairs" in text
    assert json.loads(invoke_cli("info", FIXTURES / state, "--json").stdout) == treeheap.info(
        FIXTURES / state
    )
