"""Option validation, and the real command with a trained run."""

import json
import re
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection

import pytest

import treeheap
from treeheap.errors import ConfigError
from treeheap.server.languages import RunRegistry
from treeheap.server.options import ServerOptions
from treeheap.server.serve import open_listener


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "server.example"])
def test_server_options_require_api_key_beyond_loopback(host):
    for api_key in (None, ""):
        with pytest.raises(ConfigError, match="requires an API key"):
            ServerOptions(host=host, api_key=api_key)
    assert "secret" not in repr(ServerOptions(host=host, api_key="secret"))


@pytest.mark.parametrize(
    "keywords",
    [
        {"port": 70_000},
        {"max_pending": 0},
        {"allow_origins": "https://app.example"},
        {"allow_origins": ["app.example"]},
        {"allow_hosts": ["https://app.example"]},
    ],
)
def test_server_options_reject_invalid_value(keywords):
    with pytest.raises(ConfigError, match=f"`{next(iter(keywords))}`"):
        ServerOptions(**keywords)


def test_open_listener_defaults_to_loopback_and_reports_port_in_use():
    with open_listener(ServerOptions(port=0)) as listener:
        host, port = listener.getsockname()
        assert host == "127.0.0.1"
        with pytest.raises(ConfigError, match=f"port {port}: Address already in use"):
            open_listener(ServerOptions(port=port))


def test_run_registry_applies_languages_only_where_unrecorded(create_fake_translator, caplog):
    translators = [create_fake_translator("en", "de"), create_fake_translator(None, None)]
    runs = RunRegistry(translators, "fr").runs
    assert [(run.source, run.target) for run in runs] == [("en", "de"), ("fr", "und")]
    assert "records no `target_language`" in caplog.text
    with pytest.raises(ConfigError, match="both translate EN to de"):
        RunRegistry(translators, "EN", "de")


def test_serve_command_matches_translate_without_importing_pytorch(run, unseen_pairs, tmp_path):
    archive = shutil.make_archive(tmp_path / "run", "zip", run)
    words = [word for word, _ in unseen_pairs]
    code = "import sys; sys.modules['torch'] = None; from treeheap.cli.main import main; main()"
    arguments = ["serve", archive, "--port", "0", "--source-language", "en", "--target-language", "de"]

    def translate_word(word):
        with closing(HTTPConnection("127.0.0.1", port, timeout=20)) as connection:
            connection.request("POST", f"/translate?q={word}&source=en&target=de")
            return json.load(connection.getresponse())["translatedText"]

    with subprocess.Popen([sys.executable, "-c", code, *arguments], stderr=subprocess.PIPE) as process:
        try:
            line = process.stderr.readline().decode()
            port = int(re.fullmatch(r"Serving en to de at http://127\.0\.0\.1:(\d+)/\n", line)[1])
            with ThreadPoolExecutor(32) as executor:
                outputs = list(executor.map(translate_word, words))
        finally:
            process.send_signal(signal.SIGTERM)
        assert process.stderr.read() == b""
    assert outputs == treeheap.load(run, device="cpu").translate(words)
