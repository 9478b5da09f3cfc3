import pytest

from rabbitry.cli.commands.audit import PASSWORD_VARIABLE, USERNAME_VARIABLE, endpoint_of
from rabbitry.errors import BadInput


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    monkeypatch.setenv(PASSWORD_VARIABLE, "from the environment")
    monkeypatch.delenv(USERNAME_VARIABLE, raising=False)


def test_a_url_copied_from_the_browser_gives_the_endpoint():
    found = endpoint_of("https://ops%40eu@[::1]:15671/#/queues", None)
    assert (found.host, found.port, found.username, found.ca) == ("::1", 15671, "ops@eu", "")
    assert found.password == "from the environment"


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("localhost:15672", "needs the form"),
        ("amqp://u@localhost", "needs the form"),
        ("http://u:hunter2/x@localhost", "needs the form"),
        ("http://u:hunter2@localhost", PASSWORD_VARIABLE),
        ("http://localhost", "name the user"),
    ],
)
def test_a_bad_url_is_refused_without_being_repeated(url, cause):
    with pytest.raises(BadInput, match=cause) as refusal:
        endpoint_of(url, None)
    assert "hunter2" not in str(refusal.value)
