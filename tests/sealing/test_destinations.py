"""Which hosts and addresses a sealed run may reach. Nothing here opens a connection."""

import pytest

from forgebot_agents.network.destinations import (
    is_listed,
    may_hand_to_proxy,
    of_url,
    parse,
    usable_addresses,
)
from forgebot_agents.network.dialling import Dialler, own_addresses

PUBLIC = ["93.184.215.14", "2606:4700::1111", "::ffff:93.184.215.14", "64:ff9b::5db8:d70e"]
PRIVATE = [
    *("10.0.0.1", "172.16.0.1", "192.168.1.1", "100.64.0.1", "127.0.0.1", "127.8.8.8", "0.0.0.0"),
    *("169.254.169.254", "168.63.129.16", "224.0.0.1", "255.255.255.255", "198.18.0.1"),
    *("192.0.0.192", "::ffff:0:a00:1", "64:ff9b:1::a00:1", "2001::1", "fe80::1%eth0"),
    *("::1", "::", "fe80::1", "fd00:ec2::254", "fec0::1", "ff02::1", "::10.0.0.1"),
    *("::ffff:127.0.0.1", "::ffff:169.254.169.254", "64:ff9b::a00:1", "2002:a00:1::1"),
]
DOCS = parse("docs.example.org:443")


@pytest.mark.parametrize("address", PRIVATE)
def test_a_private_address_needs_the_operator_to_name_it(address):
    for entries in ([], ["*"], ["*.example.org"], ["docs.example.org:80"]):
        listed = list(map(parse, entries))
        assert usable_addresses(DOCS, [address, *PUBLIC], listed) == PUBLIC
        assert not may_hand_to_proxy(DOCS, [*PUBLIC, address], listed)
    assert usable_addresses(DOCS, [address], [parse("docs.example.org")]) == [address]


def test_the_hosts_own_public_addresses_count_as_private(tmp_path):
    (tmp_path / "fib_trie").write_text("""Local:
  +-- 93.184.215.0/24 2 0 2
     |-- 93.184.215.0
        /24 link UNICAST
     |-- 93.184.215.14
        /32 link UNICAST
        /32 host LOCAL
     |-- 93.184.215.255
        /32 link BROADCAST
""")
    assert list(map(str, own_addresses(tmp_path))) == PUBLIC[:1]
    (tmp_path / "if_inet6").write_text("26064700000000000000000000001111 02 40 00 80  eth0\n")
    own, other, anywhere = own_addresses(tmp_path), "93.184.215.15", [parse("*")]
    assert usable_addresses(DOCS, [*PUBLIC, other], anywhere, own) == [other]
    assert not may_hand_to_proxy(DOCS, PUBLIC, anywhere, own)
    assert usable_addresses(DOCS, PUBLIC, [DOCS], own) == PUBLIC


def test_a_listed_address_counts_for_its_port_only():
    assert usable_addresses(DOCS, ["10.0.0.1", "10.0.0.2"], [parse("10.0.0.1:443")]) == ["10.0.0.1"]
    assert usable_addresses(DOCS, ["10.0.0.1"], [parse("10.0.0.1:5432")]) == []


def test_a_name_that_only_the_hosts_proxy_can_resolve_must_look_public():
    assert may_hand_to_proxy(DOCS, [], [])
    for name in ("wiki", "metadata.google.internal", "printer.local"):
        assert not may_hand_to_proxy(parse(f"{name}:80"), [], [parse("*")])
        assert may_hand_to_proxy(parse(f"{name}:80"), [], [parse(name)])


@pytest.mark.parametrize(
    ("entry", "url", "expected"),
    [
        (" Docs.Example.ORG. ", "https://DOCS.example.org./a", True),
        ("example.org", "https://docs.example.org", False),
        ("example.org", "https://example.org@other.test", False),
        ("*.example.org", "http://a.b.example.org:8080", True),
        ("*.example.org", "https://example.org", False),
        ("*.example.org", "https://badexample.org", False),
        ("example.org:443", "http://example.org", False),
        ("bücher.example", "https://xn--bcher-kva.example", True),
        ("[0:0::1]:80", "http://[::1]", True),
        ("*", "https://example.org", True),
    ],
)
def test_an_entry_covers(entry, url, expected):
    assert is_listed(of_url(url), [parse(entry)]) is expected


@pytest.mark.parametrize(
    "text",
    [
        *("", "a b", "a..b", "*example.org", "a.*.org", "https://a.org", "10.0.0.0/8", "a`b.org"),
        *("a.org:0", "a.org:65536", "127.1", "2130706433", "0x7f000001", "a." * 200 + "org"),
        *("0177.0.0.1", "127.0.0.0x1", "127.1.", "a.org..", "[fe80::1%eth0]", "::1", "*.0.1"),
        "\uff11\uff12\uff17.0.0.1",
    ],
)
def test_what_is_no_host_is_refused(text):
    with pytest.raises(ValueError, match="expected a host"):
        parse(text)


def test_the_hosts_own_exemptions_are_dialled_directly():
    dialler = Dialler({"HTTPS_PROXY": "proxy.test:3128", "no_proxy": ".corp.test, a.test:8443"})
    assert dialler.proxy_for(DOCS, "https").at == ("proxy.test", 3128)
    assert dialler.proxy_for(parse("notcorp.test:443"), "https")
    assert not dialler.proxy_for(DOCS, "http")
    for host in ("git.corp.test:443", "a.test:8443", "127.0.0.1:443"):
        assert not dialler.proxy_for(parse(host), "https")
