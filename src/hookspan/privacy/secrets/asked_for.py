"""Secrets that only the call tells: `printenv DB_PASSWORD` prints a word that nothing in the output marks.

A call's command, or the path that it reads, can ask for secrets in two ways:

    for one, by its name    gh auth token      cat /run/secrets/db      jq -r .password
    for a store of them     vault kv get app   cat .env                 az storage account keys list

The first prints a secret on a line of its own. The second prints them under names that may say nothing, so there each
value that looks like a key is taken for one, unless its name says that it is an id.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping

from ..._compiled import finder_of
from .budget import Budget, Cost
from .names import MAYBE, PASSWORD, SECRET, kind_of, names_no_secret
from .values import (
    PROSE,
    compiled,
    has_words,
    is_chosen,
    is_code,
    is_made_up,
    is_natural,
    is_random,
    is_scrambled,
    is_stand_in,
)
from .verdicts import is_dotted_name

_COMMAND_FIELDS = ("command", "cmd")
_PATH_FIELDS = ("file_path", "filePath", "path")
_LONGEST_COMMAND = 2000
_MOST_LINES = 400
_FEW_LINES = 8  # A longer output is likely to have some word with a digit on a line of its own.
_LONGEST_LINE = 4096
_SHORT_LINE = 200
# Every command that asks for a secret has one of these, and few others do.
_HINTS = (
    *("pass", "pw", "secret", "token", "key", "cred", "auth", "env", "vault", "rand", "crypt", "jwt", "psk", "sops"),
    *("op ", "bw ", "config", "netrc", "npmrc", "pypirc", "tfvars", "doppler", "variables", "_pat", "salt", "cookie"),
    "tickets",
    "userlist",
)

# These make or fetch a secret, and need not name it.
_PRINTS_ONE = r"""(?x)
    (?:^|[\s(]) (?:go|l)?pass\ (?:show\ |generate\ |[\w.-]+/) | \bop\ (?:read|item\ get) | \bbw\ (?:get|generate)
    | \bsecret-tool\ lookup | \bkeyring\ get | \bfind-(?:generic|internet)-password | \bopenssl\ rand
    | \bpwgen\b | \bwg\ gen(?:key|psk) | /dev/u?random | \btoken_(?:hex|urlsafe) | \brandomBytes | generate_key
    | secrets\ versions\ access | (?:gen|make|create|get|mint)[a-z]{0,5}[_-](?:token|secret|password|key)\.\w
    | key:generate | \bvault\ .*-field | --with-decryption | (?:gpg|age|sops)\ .*(?:-d|--decrypt)\b | \.key\b
    | \w[\ .-]key(?:file|-?gen|\ gen(?:erate)?)$ | \.keyfile\b | \ gen-?key\b
"""
_PRINTS_MANY = r"""(?x)
    \b(?:kubectl|oc)\ .*get\ secrets?\b.*(?:-o|--output) | \b(?:vault|bao)\ (?:kv\ get|read|write|operator\ init)
    | get-secret-value | --with-decryption | keyvault\ secret\ (?:show|set) | secrets\ versions\ access
    | \bkeys\ (?:list|renew|create) | list-?keys | credential\ (?:show|reset) | \bapi-?keys?\ (?:create|get)
    | \bdoppler\ secrets | \binfisical\ (?:secrets|export) | \bheroku\ config | \brailway\ variables
    | \bsops\ .*(?:-d|decrypt)\b | ansible-vault\ (?:view|decrypt) | credentials:show | user-secrets\ list
    | \bop\ item\ get | ^\w+\ tickets$ | \b(?:token|auth)\ (?:add|create|new|generate) | \bauth\ list | \bkey\ export
    | \b(?:cat|head|tail|bat|less|jq|yq|grep)\ [^|]*(?:
        \.env(?:rc|\.(?!example|sample|template|dist)\w+)? | secrets?\.(?:ya?ml|json|toml|ini|txt|properties)
        | cred(?:ential)?s(?:\.(?:ya?ml|json|toml|ini|txt|csv))? | \.tfvars | \.(?:net|npm|pypi)rc
        | (?:auth|passwords?|logins?|tokens?|keys?|userlist)\.txt | [.-]secrets | _passwd | \.bundle/config | \.Renviron
    )(?![\w./-])
"""
# Where a command is given a secret, and so does not ask for it: a header, a variable or a flag, with its value.
_GIVEN = r"""(?x)
    (?:(?<!\S)(?:-H|--header|-u|--user|-d|--data[\w-]{0,12})\ |(?<!\S)--[\w-]{0,24}(?:password|token|key|secret)[ =]
    |(?<![^\s(])[A-Z][A-Z0-9_]{0,64}=) (?:"[^"]*"|'[^']*'|[^\s|]+)
"""
_SOURCE_FILE = r"(?<!\S)\S{1,256}\.(?:py|go|[jt]sx?|r[bs]|java|kt|c|h|cpp|cs|php|md|rst|html|sh)(?![\w.])|/etc/passwd"
# The shell's name for the working folder, which elsewhere is short for "password".
_WORKING_FOLDER = r"(?:^|[(`])\s*pwd\b|\$\{?(?:OLD)?PWD\b"
# These print something about a secret, such as its name, its size or its digest.
_TELLS_ABOUT = r"""(?x)
    (?:^|\|)\s*(?:sudo\ )?(?:ls|find|fd|tree|wc|stat|du|file|which|\w{1,8}sum|md5|basename|dirname|realpath|mktemp
        |mkdir|touch|rm|cp|mv|chmod|chown|cd
        |pytest|pip3?|(?:go|cargo|make)\ (?:test|build|list)
        |git\ (?!config|credential|show|-C)|(?:grep|rg)\ -[a-zA-Z]*[lLc])\b
    | \ (?:-o|--output)[ =]?name\b | \b(?:pubkey|dgst|fingerprint|metadata\.\w+)\b | -pubout | \.pub\b
    | \bgpg2?\ .*--list | \baws\ kms\ list | \bdocker\ (?:secret\ (?:create|ls)|run\ -d|ps|build|images)
    | \|\ ?keys\b | \btoken\ lookup
"""
# The field that a command picks out of a larger answer.
_PICKS = r"""(?:--query[ =]|-field[ =]|jsonpath=|\b[jy]q (?:-\w+ )*|--format[ =]['"]?value\()['"]?([^\s'"|]+)"""
# These print whether a variable is set, or its length or first letters.
_TESTS_FOR_ONE = r"""echo ['"]?[^$\s'"]|\$\{(?:#|\w+:[+0])|(?:cut|head) -c"""
_PRINTERS = (
    r"(?:^|\s)(?:printenv|echo|cat|pass|gopass|op|bw|keyring|secret-tool|security|access|-raw|config:get|Get-Content)\s"
    r"|base64 (?:-[dD]|--dec)"
)
_DATE_ADDRESS_OR_PGPASS = r"\d{4}-\d\d-\d\d[\d:.TZ+-]*|[\w.+-]+@[\w-]+\.[a-z.]+|[\w.*-]+:[\d*]+:.*"
_PHRASE = r"[A-Za-z]{3,12}(?:-[A-Za-z]{3,12}){1,6}-\d{2,4}"
_HOST = r"[\w.-]{1,200}\.[a-z]{2,6}(?:[:/].*)?"
_HEX_DUMP = r"(?:[0-9a-f]{6,8}:? +)?((?:[0-9a-f]{2,4} {1,2}){7,31}[0-9a-f]{2,4}(?: .*)?)"  # Of xxd, od or hexdump.
_LINE_NUMBER = r"^\s{0,8}\d{1,7}(?:\t|→)"
# It only looks ahead at the value, since that may be JSON with names and values of its own.
_NAMED_VALUE = (
    r"""(?<![\w.-])([A-Za-z][\w.-]{0,64})\\?["']?(?: {0,80}[:=│|] {0,80}| {2,80}|\t)"""
    r"""(?=\\?["']([^\s"'\\]{6,1024})\\?["']|([^\s"'\\]{6,1024})(?!\S))"""
)


class Request:
    """What a call asks for. `is_sure` says that even a plain word, if it is all of the output, is the secret."""

    def __init__(self, *, is_for_store: bool, is_sure: bool) -> None:
        self.is_for_store = is_for_store
        self.is_sure = is_sure

    def secrets_in(self, output: str, budget: Budget) -> Iterator[str]:
        lines = [_bare(line) for line in output.split("\n", _MOST_LINES)[:_MOST_LINES]]
        lines = [line for line in lines if line]
        if any("PUBLIC KEY-----" in line or "CERTIFICATE-----" in line for line in lines):
            return
        for line in lines:
            budget.spend(Cost.JUDGEMENT + len(line) // 8)
            is_all_of_it = self.is_sure and len(lines) == 1 and _may_be_secret(line)
            may_be_weak = self.is_for_store or len(lines) <= _FEW_LINES
            is_phrase = self.is_sure and len(lines) <= _FEW_LINES and compiled(_PHRASE).fullmatch(line)
            if is_all_of_it or is_phrase or (_is_secret_alone(line) and (may_be_weak or is_random(line))):
                yield line
            elif dump := compiled(_HEX_DUMP).fullmatch(line):
                yield dump[1]
            elif self.is_for_store:
                yield from _secrets_in_store(line, budget)


def request_of(tool_input: object) -> Request | None:
    """None for the many calls that ask for no secret."""
    command = _command_of(tool_input)
    lowered = command.lower().encode("ascii", "replace").decode()  # The finder takes no half of a surrogate pair.
    if not _hint_finder()(lowered):
        return None
    steps = compiled(r"&&|\|\||;|\n").split(command.replace("\\\n", " "))
    requests = [request for step in steps if (request := _request_of_step(step.strip()))]
    if not requests:
        return None
    others = [step for step in steps if not compiled(r"\s*(?:$|cd |source |\. |export |echo\s*$)").match(step)]
    is_sure = len(others) == 1 and requests[-1].is_sure  # Otherwise the output may be another step's.
    return Request(is_for_store=any(request.is_for_store for request in requests), is_sure=is_sure)


@functools.cache
def _hint_finder() -> Callable[[str], set[str]]:
    return finder_of(_HINTS)


def _command_of(tool_input: object) -> str:
    if not isinstance(tool_input, (dict, Mapping)):
        return ""
    for field in _COMMAND_FIELDS:
        command = tool_input.get(field)
        if isinstance(command, list):  # Codex gives the shell and its arguments.
            command = " ".join(word for word in command if isinstance(word, str))
        if isinstance(command, str):
            return command[:_LONGEST_COMMAND]
    for field in _PATH_FIELDS:
        path = tool_input.get(field)
        if isinstance(path, str) and "pattern" not in tool_input:
            return f"cat {path[-_LONGEST_COMMAND:]}"
    return ""


def _request_of_step(step: str) -> Request | None:
    if compiled(_TELLS_ABOUT).search(step):
        return None
    picked = compiled(_PICKS).findall(step)
    if picked and names_no_secret(picked[-1]):
        return None
    asking = step
    for pattern in _GIVEN, _SOURCE_FILE, _WORKING_FOLDER:
        asking = compiled(pattern).sub("", asking)
    kinds = {_kind_of_word(word) for word in compiled(r"[\w.-]+").findall(asking)}
    is_for_one = bool(kinds & {PASSWORD, SECRET} or compiled(_PRINTS_ONE).search(step))
    is_for_store = compiled(_PRINTS_MANY).search(step) is not None
    if not (is_for_one or is_for_store):
        return None
    is_test = compiled(_TESTS_FOR_ONE).search(step) is not None
    is_printed = bool(picked or compiled(_PRINTERS).search(step))
    return Request(is_for_store=is_for_store, is_sure=is_for_one and is_printed and not is_test)


def _kind_of_word(word: str) -> str | None:
    name = compiled(r"\.(?:txt|b64|bin|hex|dat|raw)\Z|(?<=passwd)-\w+\Z").sub("", word[-128:])
    kind = kind_of(name)
    if kind == MAYBE and name.lower() not in ("key", "keys", "auth") and name.lower().endswith(("key", "pat", "jwt")):
        return SECRET  # In `echo $MAPS_KEY`, the value's looks have their say later.
    return kind


def _bare(line: str) -> str:
    """Without the Read tool's number, and the quotes of `jq` or `terraform output`."""
    line = compiled(_LINE_NUMBER).sub("", line[:_LONGEST_LINE]).strip()
    if len(line) > 2 and line[0] == line[-1] and line[0] in "\"'" and line.count(line[0]) == 2:
        return line[1:-1]
    return line


def _is_secret_alone(line: str) -> bool:
    """Whether this line is one word that looks like a key or a password, and not like a name, a path or a setting."""
    if " " in line or "\t" in line or _is_structure(line) or is_dotted_name(line):
        return False
    is_name = is_natural(line) and compiled(r"[\w./-]*[_./-][\w./-]*").fullmatch(line) is not None
    is_path = compiled(r"(?:/[a-z.]{2,16}){2}/.*").fullmatch(line) is not None
    return is_made_up(line) and not (is_name or is_path)


def _may_be_secret(line: str) -> bool:
    """Whether this is anything but a message, a placeholder or data with names of its own."""
    if len(line) < 4 or is_stand_in(line) or _is_structure(line):
        return False
    if " " not in line:
        return True
    words = line.split()
    is_message = not PROSE.isdisjoint(words) or not compiled(r"[a-z ]+").fullmatch(line)
    return len(words) > 2 and not is_message


def _is_structure(line: str) -> bool:
    """Whether this has a name or a syntax of its own, which the other finders can read."""
    if "://" in line or line.startswith(('{"', '["', "---", "arn:")):
        return True
    if is_scrambled(line) and not compiled(r"[a-z_]{4}.?[:=]|[A-Z_]{5}=").search(line):
        return False
    if is_code(line) or compiled(_DATE_ADDRESS_OR_PGPASS).fullmatch(line):
        return True
    name = compiled(r"([A-Za-z_][\w./-]{2,})(?::|=(?!=)(?=.)|(?<=[A-Z_]{3})=\Z)").match(line)
    if name is None:
        return False
    # A generated password may begin with a few letters and a sign, as `GWIN=B6RW[g/` does.
    has_odd_symbol = compiled(r"[^\w\s./:=,@+'\"-]").search(line) is not None
    may_be_chance = len(name[1]) <= 4 and has_odd_symbol and kind_of(name[1]) is None
    return is_natural(name[1]) and not may_be_chance


def _secrets_in_row(line: str, budget: Budget) -> Iterator[str]:
    """The secrets among words that have no names, as in `host:1666 (ann) x`. Ids are mostly in lower case."""
    for word in line.replace('"', " ").split()[1:]:
        budget.spend(Cost.JUDGEMENT)
        is_key = word.isalnum() and is_random(word) and not has_words(word)
        if not word.islower() and (is_key or is_chosen(word)):
            yield word


def _secrets_in_store(line: str, budget: Budget) -> Iterator[str]:
    """The values on this line that look like a key or a password, whatever they are called."""
    if line.startswith("#"):
        return
    if not compiled(_NAMED_VALUE).search(line[:_SHORT_LINE]):
        yield from _secrets_in_row(line[:_SHORT_LINE], budget)
    signs = line.count(":") + line.count("=")
    budget.spend(signs * min(len(line), 1024) // 32)  # The pattern may read far ahead from each sign.
    for name, quoted, bare in compiled(_NAMED_VALUE).findall(line):
        value = quoted or bare
        budget.spend(Cost.JUDGEMENT + len(value) // 4)
        if names_no_secret(name) or _is_structure(value):
            continue
        is_the_value = name.lower() in ("value", "secretstring") and _is_secret_alone(value)
        is_login = line == f"{name}:{value}" and is_made_up(value)
        is_base64 = compiled(r"[A-Za-z0-9+/]{6,}={1,2}").fullmatch(value) is not None
        is_key = is_random(value) and not has_words(value) and not compiled(_HOST).fullmatch(value)
        is_password = is_chosen(value) and "-" not in value
        if is_the_value or is_login or is_base64 or is_key or is_password:
            yield value
