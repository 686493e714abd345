"""The HTTP API, over loopback connections."""

import json
import logging
import socket
from concurrent.futures import ThreadPoolExecutor, as_completed
from itertools import islice
from urllib.parse import urlencode

import pytest
from deep_translator import LibreTranslator
from deep_translator.exceptions import AuthorizationException
from libretranslatepy import LibreTranslateAPI

from treeheap.server import parameters
from treeheap.server.protocol import MAX_HEADER_BYTES

FORM = {"Content-Type": "application/x-www-form-urlencoded"}
JSON = {"Content-Type": "application/json"}
MULTIPART = {"Content-Type": "multipart/form-data; boundary=separator"}
ENGLISH, GERMAN = "The dog is running through the garden.", "Der Hund läuft durch den Garten."


def encode_multipart(**fields):
    parts = [
        f'--separator\r\nContent-Disposition: form-data; name="{name}"\r\n\r\n{value}\r\n'
        for name, value in fields.items()
    ]
    return "".join([*parts, "--separator--\r\n"])


def test_libretranslatepy_translates_detects_and_lists_languages(start_server, fake_translator):
    api = LibreTranslateAPI(start_server(fake_translator, api_key="secret").url, api_key="secret")
    assert api.translate("café & 猫", "en", "de") == "CAFÉ & 猫"
    assert api.detect(ENGLISH)[0]["language"] == "en"
    assert api.languages() == [
        {"code": "en", "name": "English", "targets": ["de"]},
        {"code": "de", "name": "German", "targets": []},
    ]


def test_deep_translator_translates_and_reports_wrong_key(client, start_server, fake_translator):
    translator = LibreTranslator(source="auto", target="de", api_key="unused", custom_url=client.url)
    assert translator.translate_batch(["café + 1", "猫" * 4999]) == ["CAFÉ + 1", "猫" * 4999]
    url = start_server(fake_translator, api_key="secret").url
    with pytest.raises(AuthorizationException):
        LibreTranslator(source="en", target="de", api_key="wrong", custom_url=url).translate("cat")


def test_translate_reads_every_parameter_encoding(client):
    fields = {"q": "café", "source": "en", "target": "de", "alternatives": "1", "format": "", "api_key": ""}
    requests = [
        (f"/translate?{urlencode(fields)}", None, {}),
        ("/translate", urlencode(fields), FORM),
        ("/translate", json.dumps(fields).encode("utf-8-sig"), JSON),
        ("/translate", "q=café&source=en&target=de&alternatives=1".encode(), FORM),
        ("/translate", encode_multipart(**fields).encode(), MULTIPART),
        ("/translate?alternatives=1", '{"q":"café","source":"en","target":"de"}'.encode(), FORM),
    ]
    for request in requests:
        assert client.send_request("POST", *request).body == {
            "translatedText": "CAFÉ",
            "alternatives": ["CAFÉ!"],
        }


def test_translate_returns_lists_for_list_input(client):
    body = client.post_json(q=[ENGLISH, "b"], source="auto", alternatives=2).body
    assert body["translatedText"] == [ENGLISH.upper(), "B"]
    assert body["alternatives"][1] == ["B!", "B!!"]
    assert [detection["language"] for detection in body["detectedLanguage"]] == ["en", "en"]
    assert client.post_json(q=[]).body == {"translatedText": []}


def test_translate_preserves_line_breaks_and_surrounding_whitespace(client):
    for text in ("", " ", "  a\r\n\r\n\tb \n", "a\n" * 100):
        assert client.post_json(q=text).body == {"translatedText": text.upper()}


def test_translate_limits_alternatives(client):
    assert len(client.post_json(q="a", alternatives=1000).body["alternatives"]) == 10


def test_translate_preserves_html_markup(client):
    body = client.post_json(q='<p class="a">cats &amp; dogs</p><code>x</code>', format="html").body
    assert body == {"translatedText": '<p class="a">CATS &amp; DOGS</p><code>x</code>'}


def test_translate_selects_run_by_language(start_server, create_fake_translator):
    pairs = [("en", "pt-BR"), ("de", "pt-BR"), ("en", "pt-PT"), ("en", "zh")]
    client = start_server(*(create_fake_translator(*pair, f" {index}") for index, pair in enumerate(pairs)))
    for text, source, target, expected_index in [
        ("a", "EN", "pt_pt", "2"),
        ("a", "en-US", "zh-Hans", "3"),
        ("a", "de", "pt", "1"),
        (ENGLISH, "auto", "pt-BR", "0"),
        (GERMAN, "auto", "pt-BR", "1"),
    ]:
        assert (
            client.post_json(q=text, source=source, target=target).body["translatedText"][-1]
            == expected_index
        )
    assert client.post_json(q="a", source="de", target="pt-PT").status == 400
    german, english = client.post_json("/detect", q=GERMAN).body
    assert (german["language"], english["language"]) == ("de", "en")
    assert 100 >= german["confidence"] > 50 > english["confidence"] >= 0


def test_translate_rejects_auto_if_a_source_language_is_undetectable(start_server, create_fake_translator):
    client = start_server(create_fake_translator("en"), create_fake_translator("frm"))
    assert "frm cannot be detected" in client.post_json(q=ENGLISH, source="auto").body["error"]


def test_translate_returns_400_with_cause_for_invalid_parameters(start_server, fake_translator):
    client = start_server(fake_translator, max_characters=100)
    for fields, message in [
        ({}, "missing parameter q"),
        ({"q": "a", "target": None}, "missing parameter target"),
        ({"q": "a", "target": "fr"}, "en to fr is not supported; this server translates en to de"),
        ({"q": 5}, "$.q"),
        ({"q": ["a", None]}, "$.q[1]"),
        ({"q": "a", "format": "pdf"}, "$.format"),
        ({"q": "a", "alternatives": -1}, "$.alternatives"),
        ({"q": "a", "glossary": {"a": 1}}, "$.glossary"),
        ({"q": "\ud800"}, "not a JSON object in UTF-8"),
        ({"q": "a" * 101}, "101 characters, and the limit is 100"),
        ({"q": [""] * 200}, "the limit is 100"),
        ({"q": "a" * 100_000}, "exceeds the limit"),
        ({"q": ["a", "too long"]}, "the source is too long"),
    ]:
        response = client.post_json(**fields)
        assert response.status == 400
        assert message in response.body["error"]
    for body, headers in [
        (b"{", JSON),
        (b"[]", JSON),
        (b'{"q":' + b"[" * 60_000, JSON),
        (b"q=caf%E9&source=en&target=de", FORM),
        (b"not multipart", MULTIPART),
        (encode_multipart(q="café", source="en", target="de").encode("latin-1"), MULTIPART),
    ]:
        response = client.send_request("POST", "/translate", body, headers)
        assert (response.status, list(response.body)) == (400, ["error"])


def test_server_answers_health_and_unknown_paths_with_json(client):
    assert client.send_request("GET", "/health").body == {"status": "ok"}
    assert client.send_request("GET", "/missing").body == {"error": "Not Found"}
    assert client.send_request("GET", "/translate").status == 405


def test_server_requires_api_key_for_every_text_endpoint(start_server, fake_translator):
    client = start_server(fake_translator, api_key="sécret")
    for path in ("/translate", "/detect", "/inspect"):
        assert {client.post_json(path, q="a", api_key=key).status for key in (None, "", "other", 1)} == {403}
    assert fake_translator.batches == []
    assert client.post_json(q="a", api_key="sécret").status == 200
    assert client.post_json(q="a", headers={"Authorization": "Bearer sécret"}).status == 200


def test_server_checks_host_header(start_server, fake_translator):
    client = start_server(fake_translator, allow_hosts=["Proxy.example"])
    allowed = ["localhost:5000", "127.0.0.1", "[::1]:5000", "proxy.example:443"]
    rejected = ["other.example", "localhost.other.example", "localhost@other.example", "192.0.2.1", ""]
    statuses = [client.send_request("GET", "/", headers={"Host": host}).status for host in allowed + rejected]
    assert statuses == [200] * len(allowed) + [400] * len(rejected)


def test_server_rejects_other_origins_by_default(client, fake_translator):
    for origin in ("https://other.example", "null", "http://127.0.0.1:1"):
        response = client.post_json(q="a", headers={"Origin": origin})
        assert (response.status, response.headers["Access-Control-Allow-Origin"]) == (403, None)
    assert fake_translator.batches == []
    assert client.post_json(q="a", headers={"Origin": client.url.rstrip("/")}).status == 200


def test_server_sends_cors_headers_to_allowed_origin(start_server, fake_translator):
    client = start_server(fake_translator, allow_origins=["https://app.example/"])
    origin = {"Origin": "https://app.example"}
    preflight = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "content-type"}
    for response in (
        client.send_request("OPTIONS", "/translate", headers=origin | preflight),
        client.post_json(q="a", headers=origin),
    ):
        assert (response.status, response.headers["Access-Control-Allow-Origin"]) == (200, origin["Origin"])
    assert client.post_json(q="a", headers={"Origin": "https://other.example"}).status == 403


def test_server_logs_no_request_text(client, caplog):
    caplog.set_level(logging.DEBUG)
    statuses = [
        client.send_request("POST", f"/translate?source=en&target=de&{query}").status
        for query in ("q=confidential", "q=confidential+crash", "q=a&format=confidential")
    ]
    assert statuses == [200, 500, 400]
    assert "RuntimeError" in caplog.text
    assert "confidential" not in caplog.text.lower()


@pytest.mark.parametrize(
    ("limits", "text", "capacity"), [({"max_pending": 3}, "a", 3), ({"max_characters": 5}, "abcde", 8)]
)
def test_server_returns_429_beyond_capacity_and_recovers(
    start_server, fake_translator, limits, text, capacity
):
    client = start_server(fake_translator, **limits)
    fake_translator.is_unblocked.clear()
    with ThreadPoolExecutor(10 * capacity) as executor:
        futures = as_completed([executor.submit(client.post_json, q=text) for _ in range(10 * capacity)])
        rejected = [future.result() for future in islice(futures, 9 * capacity)]
        assert client.send_request("GET", "/health").status == 200
        fake_translator.is_unblocked.set()
        accepted = [future.result() for future in futures]
    assert {(response.status, response.headers["Retry-After"]) for response in rejected} == {(429, "1")}
    assert [response.body for response in accepted] == [{"translatedText": text.upper()}] * capacity
    assert client.post_json(q=text).status == 200


def test_server_times_out_incomplete_body(client, monkeypatch):
    monkeypatch.setattr(parameters, "BODY_TIMEOUT_SECONDS", 0.05)
    assert client.send_request("POST", "/translate", b"q=", {"Content-Length": "100"}).status == 408


def test_server_limits_headers_separately_from_body(client):
    assert client.post_json(q="猫" * 50_000).status == 200
    with socket.create_connection(("127.0.0.1", client.port), timeout=20) as connection:
        connection.sendall(b"GET / HTTP/1.1\r\nCookie: ".ljust(MAX_HEADER_BYTES + 1, b"a"))
        assert connection.recv(1024).startswith(b"HTTP/1.1 400")


def test_translate_passes_glossary_to_translator(client, fake_translator):
    for glossary in ({"cat": "Kater"}, '{"cat": "Kater"}', None):
        assert client.post_json(q="cat", glossary=glossary).status == 200
    assert [bool(options.glossary) for options in fake_translator.options] == [True, True, False]
