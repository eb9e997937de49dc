import base64

import pytest

from tlstream import InputError, save
from tlstream.serving.access import read_token
from tlstream.serving.server import listen

GUARDED = ("/", "/status", "/metrics", "/openapi.json", "/v2", "/v2/models/model", "/ask", "/label", "/absent")


@pytest.fixture
def store(stamped, tmp_path):
    save(stamped(1), tmp_path)
    return tmp_path


def basic(text):
    return f"Basic {base64.b64encode(text.encode()).decode()}"


def test_with_a_token_only_the_health_probes_are_open(serve, store):
    client = serve(store, token="open:sesame")
    assert {client(path).code for path in GUARDED} == {401}
    assert {client(path, [{"x": 1}]).code for path in ("/predict", "/v2/models/model/infer", "/labels")} == {401}
    assert [client(f"/v2/health/{probe}").json for probe in ("live", "ready")] == [{"live": True}, {"ready": True}]
    wrong = (
        "",
        "Bearer",
        "Bearer open",
        "Bearer open:sesame2",
        "Bearer é",
        "open:sesame",
        "Basic a",
        basic("open:sesame"),
    )
    assert {client("/status", headers={"Authorization": value}).code for value in wrong} == {401}
    right = ("Bearer open:sesame", "bearer open:sesame", basic("anyone:open:sesame"))
    assert {client("/status", headers={"Authorization": value, "Host": "models.test"}).code for value in right} == {200}


def test_without_a_token_the_host_header_must_name_this_machine(serve, store):
    client = serve(store)
    for host in ("models.test", "localhost.models.test:8000", "127.0.0.1.models.test", ""):
        assert {client(path, headers={"Host": host}).code for path in GUARDED} == {403}
    for host in ("localhost", "LOCALHOST:9000", "127.0.0.1:80", "[::1]:8000", "[::1]"):
        assert client("/status", headers={"Host": host}).code == 200


@pytest.mark.parametrize("host", ["0.0.0.0", "::", ""])
def test_an_address_beyond_loopback_is_refused_without_a_token(host):
    with pytest.raises(InputError, match=r"needs a token.*TLSTREAM_TOKEN"):
        listen(host, 0, None)


def test_a_port_in_use_is_told_in_one_line():
    with listen("127.0.0.1", 0, None) as taken, pytest.raises(InputError, match=r"already in use\. Choose another"):
        listen("127.0.0.1", taken.getsockname()[1], None)


def test_the_token_comes_from_a_file_before_the_environment_and_is_never_empty(tmp_path, monkeypatch):
    monkeypatch.delenv("TLSTREAM_TOKEN", raising=False)
    assert read_token(None) is None
    monkeypatch.setenv("TLSTREAM_TOKEN", "from-variable")
    (tmp_path / "token").write_text("from-file\n")
    assert (read_token(None), read_token(tmp_path / "token")) == ("from-variable", "from-file")
    monkeypatch.setenv("TLSTREAM_TOKEN", " ")
    with pytest.raises(InputError, match="is empty"):
        read_token(None)
    with pytest.raises(InputError, match="cannot read"):
        read_token(tmp_path / "absent")
