import json

from treeheap.cli.options import print_json


def test_print_json_escapes_control_characters_losslessly(capsys):
    value = {"name": "猫\x1b\x7f\x9b\u2028"}
    print_json(value)
    output = capsys.readouterr().out
    assert (output, json.loads(output)) == ('{"name": "猫\\u001b\\u007f\\u009b\\u2028"}\n', value)
