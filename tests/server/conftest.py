import http.client
import json
import threading
from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest

from treeheap.inference.options import DecodingOptions
from treeheap.inference.results import LineResult, LineWarning, Translation
from treeheap.server.app import create_app
from treeheap.server.batching import Batcher
from treeheap.server.languages import RunRegistry
from treeheap.server.options import ServerOptions
from treeheap.server.serve import create_server, open_listener
from treeheap.server.service import TranslationService

TIMEOUT_SECONDS = 20


class FakeTranslator:
    """Uppercases each line and records its batches. Clearing `is_unblocked` pauses it."""

    def __init__(self, source_language="en", target_language="de", suffix=""):
        config = SimpleNamespace(source_language=source_language, target_language=target_language)
        self.run = SimpleNamespace(config=config, directory=f"runs/{source_language}-{target_language}")
        self.suffix, self.batches, self.options = suffix, [], []
        self.has_started, self.is_unblocked = threading.Event(), threading.Event()
        self.is_unblocked.set()

    def get_batch_width(self, text, options):
        return len(text) // 10

    def translate_lines(self, texts, options):
        self.batches.append(texts)
        self.options.append(options)
        self.has_started.set()
        assert self.is_unblocked.wait(TIMEOUT_SECONDS)
        return [self.translate_line(text, options.n_best or 1) for text in texts]

    def translate_line(self, text, count):
        if "crash" in text:
            raise RuntimeError(f"cannot translate {text}")
        outputs = [text.strip().upper() + self.suffix + "!" * rank for rank in range(count)]
        warnings = (LineWarning("too_long", "the source is too long"),) if text == "too long" else ()
        return LineResult([Translation(output, 0.0, 0.0, [], True) for output in outputs], warnings, text)


class Client:
    def __init__(self, port):
        self.port, self.url = port, f"http://127.0.0.1:{port}/"

    def send_request(self, method, path, body=None, headers=None):
        with closing(
            http.client.HTTPConnection("127.0.0.1", self.port, timeout=TIMEOUT_SECONDS)
        ) as connection:
            connection.request(method, path, body, headers or {})
            response = connection.getresponse()
            content = response.read()
        is_json = response.headers["Content-Type"] == "application/json"
        body = json.loads(content) if is_json else content.decode()
        return SimpleNamespace(status=response.status, headers=response.headers, body=body)

    def post_json(self, path="/translate", headers=None, **parameters):
        body = json.dumps({"source": "en", "target": "de", **parameters})
        return self.send_request("POST", path, body, {"Content-Type": "application/json", **(headers or {})})


@pytest.fixture
def create_fake_translator():
    return FakeTranslator


@pytest.fixture
def fake_translator():
    return FakeTranslator()


@pytest.fixture
def start_server(monkeypatch):
    """A function that serves translators on a free loopback port, in a thread, and returns a client."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def start_in_thread(*translators, languages=(None, None), **keywords):
        options = ServerOptions(host="127.0.0.1", port=0, **keywords)
        listener = stack.enter_context(open_listener(options))
        batcher = stack.enter_context(closing(Batcher(1)))
        service = TranslationService(RunRegistry(translators, *languages), batcher, DecodingOptions())
        server = create_server(create_app(service, options))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        stack.callback(thread.join)
        stack.callback(setattr, server, "should_exit", True)
        return Client(listener.getsockname()[1])

    with ExitStack() as stack:
        yield start_in_thread


@pytest.fixture
def client(start_server, fake_translator):
    return start_server(fake_translator)
