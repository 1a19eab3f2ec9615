"""Email and IP addresses, and the many things in a program's output that only look like them."""

from __future__ import annotations

from ..secrets.budget import Cost
from ..secrets.values import compiled, word_set
from .reading import Found
from .value_labels import Labels, meaningful_words

TYPE_CHECKING = False
if TYPE_CHECKING:
    import re
    from collections.abc import Iterator

# Latin, Greek and Cyrillic. Scripts that put no space around an address would be taken for a part of it.
_LETTER = r"A-Za-z\u00c0-\u052f"
_IN_NAME = rf"[{_LETTER}0-9._%+'-]"
_EMAIL = (
    rf"(?<!{_IN_NAME})({_IN_NAME}+)@"
    rf"((?:[{_LETTER}0-9-]{{1,63}}\.){{1,8}}(?:xn--[a-z0-9-]{{1,32}}|[{_LETTER}]{{2,24}}))(?![{_LETTER}0-9])"
)
_BEFORE_NAME = r"(?:[._%+'-]|[bfru]{1,2}')*"  # A quote, a string's prefix, or a diff's sign.
_NO_TOP_LEVEL_DOMAINS = word_set("""
    png jpg jpeg gif svg webp avif ico pdf js mjs cjs ts tsx jsx css json yaml yml toml txt html xml py pyc rb go gz
    tgz tar log conf lock patch service socket timer target mount slice scope device path
""")
_NO_MAIL_DOMAIN = r"v?[0-9]+\.[0-9x]|(?:self|np|torch)\.|(?:openssh\.com|libssh\.org)\Z"  # Versions, products, ciphers.
_LOGS_IN = r"(?:://(?:[^\s/@]{0,40}:)?|\b(?:ssh|sftp|mosh|ssh-copy-id)(?: -\w(?: [^\s-]\S{0,30})?){0,3} )\Z"

_IPV4 = (
    r"[0-9](?<![A-Za-z0-9].)(?<![A-Za-z0-9]\..)[0-9]{0,2}(?:\.[0-9]{1,3}){3}"
    r"(?![A-Za-z0-9]|\.[0-9]{1,3}\.[0-9])"
)
# Only these ranges are given to machines. That leaves `a[1::2]`, `std::add` and times of day alone.
_IPV6 = r"(?ai)(?=[23f])(?<!\w)(?<![0-9a-f]{4}:)(?:[23][0-9a-f]{3}|f[cde][0-9a-f]{2})(?::[0-9a-f]{0,4}){2,7}(?!\w)"
_VERSION_WORDS = word_set("""
    version versions ver v release released rev revision build firmware upgrade upgraded bump bumped
    section chapter clause oid identifier policy standards
""")
_NETWORK_WORDS = word_set("""
    ip ips ipv addr address addresses host hosts client peer remote server nameserver dns gateway inet ping src dst
    forwarded connection connect connected login request requests resolver proxy blocked banned
""")
_IN_PACKAGE_NAME = r"(?:[=~<>!]= ?|[A-Za-z][_-]|\((?:<<|>>|=) |[ (][0-9]:)\Z"
_VERSION_SUFFIX = r"[+~][A-Za-z0-9]|-(?![0-9]{1,3}\.[0-9]{1,3}\.)[A-Za-z0-9]|\.(?:tar|zip|jar|dist|post|dev|rc|orig)"
_SMALL = 32  # The parts of a version seldom reach this.


def find_emails(text: str, labels: Labels) -> Iterator[Found]:
    for match in _matches_of_email(text):
        labels.budget.spend(Cost.JUDGEMENT)
        start = match.start() + len(compiled(_BEFORE_NAME).findall(match[1][:16])[0])
        name = text[start : match.end(1)]
        if name and not _is_no_mailbox(name, match, labels.before(start)):
            yield Found(start, match.end(), f"{name}@{match[2]}".lower())


def _matches_of_email(text: str) -> Iterator[re.Match[str]]:
    """The pattern could start at any word, so it is tried only on the words that have an `@`."""
    done = 0
    while (at := text.find("@", done)) >= 0:
        start = max(done, text.rfind(" ", done, at))
        done = text.find(" ", at)
        if done < 0:
            done = len(text)
        yield from compiled(_EMAIL).finditer(text, start, done)


def _is_no_mailbox(name: str, match: re.Match[str], before: str) -> bool:
    """Whether it only looks like an address, as `git@host.com`, `logo@2x.png` and `ssh ann@host.com` do."""
    domain = match[2]
    if name == "git" or domain.rpartition(".")[2] in _NO_TOP_LEVEL_DOMAINS or compiled(_NO_MAIL_DOMAIN).match(domain):
        return True
    is_remote_path = match.string.startswith((":/", ":~"), match.end())
    return is_remote_path or compiled(_LOGS_IN).search(before) is not None


def find_ips(text: str, labels: Labels) -> Iterator[Found]:
    for match in compiled(_IPV4).finditer(text):
        parts = [int(part) for part in match[0].split(".")]
        if _can_be_a_persons(parts) and not _is_version(match, parts, labels):
            yield Found(*match.span(), ".".join(map(str, parts)))
    if "::" in text or text.count(":") >= 7:
        for match in compiled(_IPV6).finditer(text):
            yield from _ipv6(match)


def _can_be_a_persons(parts: list[int]) -> bool:
    """Whether an IPv4 address can be one machine's. The loopback, a network, a netmask or a multicast group cannot."""
    return max(parts) <= 255 and 0 < parts[0] < 224 and parts[0] != 127 and parts[2:] != [0, 0]


def _is_version(match: re.Match[str], parts: list[int], labels: Labels) -> bool:
    """Whether four numbers with dots are a version, and no address. The surest signs are tried first."""
    text = match.string
    before = labels.before(match.start()).rpartition("\n")[2]
    label = labels.of(match.start())[-1:]
    if _VERSION_WORDS.intersection(label):
        return True
    has_port = compiled(r":[0-9]{2,5}\b|/[0-9]{1,2}\b| - \S{1,32} \[| port ").match(text, match.end())
    if has_port or before.endswith("//") or _NETWORK_WORDS.intersection(label):
        return False
    if parts[:2] == [192, 168] or parts[0] >= 100:  # A high first part is a browser's version only with zeros after it.
        return compiled(r"\.[0-9]").match(text, match.end()) is not None and parts[1] == 0
    if compiled(_IN_PACKAGE_NAME).search(before) or compiled(_VERSION_SUFFIX).match(text, match.end()):
        return True
    if compiled(r"\.[0-9]{1,3}\b").match(text, match.end()):
        return True  # It has five parts. tcpdump's ports, which also follow a dot, are mostly longer.
    return _is_likelier_a_version(parts, meaningful_words(before))


def _is_likelier_a_version(parts: list[int], words: list[str]) -> bool:
    """Decides where there is no sure sign, by the size of the parts and the `words` before them on their line."""
    if not _has_a_versions_parts(parts):
        return parts[0] <= 10 and not _VERSION_WORDS.isdisjoint(words[-4:])
    return _NETWORK_WORDS.isdisjoint(words[-4:]) or not _VERSION_WORDS.isdisjoint(words)


def _has_a_versions_parts(parts: list[int]) -> bool:
    """Whether the parts are as small as a version's: 1.2.3.4, or the 1.0.99.4 that comes before a release."""
    if len(set(parts)) == 1:
        return False  # As public name servers have.
    if parts[0] < 10:
        return max(parts) < 100 and (parts[3] < _SMALL or parts[2] == 0)
    return parts[0] != 10 and max(parts) < _SMALL and max(parts[1:3]) < 10


def _ipv6(match: re.Match[str]) -> Iterator[Found]:
    """Yields the address that a match is, if it is one."""
    import ipaddress

    written = match[0]
    if written.endswith(":") and not written.endswith("::"):
        written = written[:-1]  # The colon of a sentence.
    if compiled(r"[0-9]+::[0-9]*").fullmatch(written):
        return  # A slice.
    try:
        address = ipaddress.IPv6Address(written)
    except ValueError:
        return
    yield Found(match.start(), match.start() + len(written), address.exploded)
