"""What each service would be sent. Apprise builds the request, and a local receiver gets it."""

import html
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from requests.adapters import HTTPAdapter

from forgebot.channels import message
from forgebot.channels.client import ChannelClient
from forgebot.config.load import load
from forgebot.errors import ConfigError
from tests.rules.conftest import CONFIG
from tests.support.receiver import MailServer

PINGS = (
    "@everyone @here @channel @all @alice <!channel> <!here|here> <!subteam^S1> <@U1> <@&123> "
    '<at user_id="all">all</at> <at id=all></at> &lt;!channel&gt; &#64;everyone @\x1beveryone'
)
PING = re.compile(r"@\w|<[!@]|<at\b")
LINK = "https://bot.example.org/answer/fbq" + "a1" * 24 + "b"
SLACK, DISCORD = "T1JJ3T3L2/A1BRTD4JD/abcdefghijklmnopqrstuvwx", f"{'1' * 18}/{'t' * 64}"
SERVICES = [
    f"slack://{SLACK}",
    f"slack://{SLACK}?blocks=yes",
    f"https://hooks.slack.com/services/{SLACK}",
    f"discord://{DISCORD}",
    f"discord://{DISCORD}?format=markdown",
    f"https://discord.com/api/webhooks/{DISCORD}",
    "tgram://123456789:abcdefg_hijklmnop/100",
    "feishu://abc123",
    "feishu://abc123?format=markdown",
    "dingtalk://abcdef12",
    "dingtalk://SECabc@abcdef12",
    "wecombot://abc-123",
    "ntfys://ntfy.example.org/topic",
    "jsons://example.org/hook",
]


@pytest.fixture
def service(receiver, monkeypatch):
    """Every request goes to the receiver, whichever host it names."""
    send = HTTPAdapter.send

    def locally(adapter, request, **options):
        request.url = f"http://{receiver.address}/"
        return send(adapter, request, **options | {"proxies": {}})

    monkeypatch.setattr(HTTPAdapter, "send", locally)
    return receiver


def strings_in(value):
    if isinstance(value, dict | list):
        parts = value.values() if isinstance(value, dict) else value
        return "\n".join(map(strings_in, parts))
    return str(value)


@pytest.mark.parametrize("url", SERVICES)
async def test_no_text_pings_and_a_long_one_keeps_its_link(service, url):
    client = ChannelClient(url)
    await client.send(PINGS, f"{PINGS}\n{'长' * 20_000}", f"Answer: {LINK}")
    [payload] = service.taken
    sent = strings_in(payload)
    # As the service reads it, with one level of its own escapes undone.
    read = html.unescape(sent).replace("\\", "")
    assert PING.findall(sent) == PING.findall(read) == []
    assert "@everyone @here" in read.replace("\u200b", "").replace("\xa0", " ")
    assert LINK in read
    assert not payload.get("at", {}).get("isAtAll")
    assert "allow_mentions" not in payload


async def test_mail_has_the_text_as_text_and_no_added_header():
    with MailServer() as server:
        url = f"mailto://127.0.0.1:{server.port}?from=bot@example.org&to=ops@example.org"
        await ChannelClient(url).send("Blåbær\r\nBcc: x", "<img src=x> 长", f"Answer: {LINK}")
    [mail] = server.taken
    assert (mail["to"], mail["bcc"]) == ("ops@example.org", None)
    assert mail["subject"].startswith("Blåbær")
    body = mail.get_body().get_content()
    assert "<img" not in body
    assert "长" in body
    assert LINK in body


@given(st.text("@<&#;!a长\x1b\u202e\n ", max_size=300), st.integers(150, 600))
def test_any_text_fits_and_is_defused(text, room):
    title, body = message.compose(text, text, LINK, room)
    assert len(f"{title}{body}".encode()) <= room
    assert body.endswith(LINK)
    assert not re.search("[@<][^\u200b…]|&#|\x1b|\u202e", f"{title} {body}")


@pytest.mark.parametrize("url", ["slak://the-secret-part", "discord://the-secret-part", "words"])
def test_a_bad_url_is_named_but_not_quoted(tmp_path, url):
    (tmp_path / "f.toml").write_text(f'{CONFIG}[channels.ops]\nurl = "{url}"\n')
    with pytest.raises(ConfigError, match=r"channels\.ops\.url: expected an Apprise URL") as error:
        load(tmp_path / "f.toml")
    assert "the-secret-part" not in str(error.value)
