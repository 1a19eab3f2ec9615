"""Places where a credential stands with no name of its own: in a URL, after a short flag, in a file's fixed column."""

from __future__ import annotations

from collections.abc import Iterator

from .budget import Budget, Cost
from .values import compiled, is_stand_in

_EXAMPLES = ("password", "pass", "passwd", "pwd", "secret", "token", "tokens")
_SCANNED_FOR_ONE_UNIT = 100  # How many characters a pattern reads for one unit of a budget.
_ARGUMENT = r"""(?:'([^'\n]+)'|"([^"\n]+)"|([^\s'"-]\S*))"""
_QUOTED = r"""(?:'([^'\n]+)'|"([^"\n]+)")"""
_OPTIONS = r"(?:[^\n|;&]|\\\n){0,300}?"  # The rest of one command.
_HAS_LONG_VALUE = r"(?=(?:[^\r\n]{0,400}=)?(?!\d+\b)[\w%+:-]{8})"
_NO_FLAG = r"[^\n|;&]{0,200}()"  # Finds nothing, but passes over the command, so that it is not read again.
_LOGIN = r"""["'][^"'\n]{1,64}["'],\s{0,32}"""
_QUOTED_USER = r"""["'][\w.@-]{2,64}["']"""
_CHOSEN = r"[A-Za-z][A-Za-z@$0134]{3,24}[a-z](?:[#!@$%*]\d{1,4}|\d{2,4}[#!@$%*?]{0,2}|\d[#!@$%*?])"
_CODE = r"(?:[A-Za-z0-9]{4,6}-[A-Za-z0-9]{4,6}(?:-[A-Za-z0-9]{4,6})?|\d{4} ?\d{4}|[0-9a-f]{8,16})(?!\S)"
_WALLET_KEY = r"(?:0x)?[0-9a-fA-F]{64}"
_USER = r"[\w.@-]{2,64}"
# The flag that takes a password, and the programs for which it does.
_FLAGS = {
    r"-p": "mysql mariadb mysqldump mysqladmin 7z 7za rar unrar",
    r"-p ?": "sshpass mongo mongosh mongodump mongorestore cqlsh cypher-shell twine useradd",
    r"-P ?": "sqlcmd bcp zip unzip ipmitool mosquitto_pub mosquitto_sub",
    r"-a ": "redis-cli valkey-cli",
    r"-w ?": "ldapsearch ldapadd ldapmodify ldapwhoami ldapdelete add-generic-password",
    r"-k ": "openssl nuget",
    r"-t ": "codecov",
    r"/p ": "signtool",
    r"-[NP] ": "ssh-keygen",
    r"-[AX] ": "snmpwalk snmpget",
}

# (literals, pattern). The pattern is tried if the text in lower case has one of the literals. Its last group that
# matched is the secret. With no group, all of it is.
_PLACES: tuple[tuple[tuple[str, ...], str], ...] = (
    (
        ("private key",),
        r"-----BEGIN [A-Z0-9 ]{0,24}PRIVATE KEY(?: BLOCK)?-----(?![\"'`][),;])"
        r"(?:[^-]+|-(?!----))*(?:-----END [A-Z0-9 ]{0,48}-----)?",
    ),
    (("-----end",), r"(?m)\A(?:[A-Za-z0-9+/=]{1,80}\r?\n)+(?=-----END [A-Z ]{0,24}PRIVATE KEY)"),  # The tail of one.
    (("openvpn static",), r"-----BEGIN OpenVPN Static key V1-----\s+([0-9a-f\s]+[0-9a-f])"),
    (('"kty"',), r'"(?:d|p|q|dp|dq|qi|k)": ?"([\w-]{20,})"'),  # The private parts of a JSON web key.
    (("{ssha", "{sha}"), r"\{S?SHA\d{0,3}\}([A-Za-z0-9+/]{20,}=*)"),
    (('"random_password"',), r'"result": "((?:[^"\\\n]|\\.){8,200})"'),  # In Terraform's state.
    (
        ("recovery codes", "backup codes"),
        rf"(?i:(?:recovery|backup) codes)[^\n]{{0,80}}\n\s{{0,16}}((?:{_CODE}\s{{1,16}}){{1,23}}{_CODE})",
    ),
    (('"sensitive"',), r'"sensitive": ?true,\s*"type": ?"string",\s*"value": ?"((?:[^"\\\n]|\\.){1,2000})"'),
    (("key content",), r"Key Content {1,32}: ([^\r\n]+)"),  # A Wi-Fi password, from netsh.
    (("private-lines",), r"Private-Lines: \d+\s+((?:[A-Za-z0-9+/=]{4,}\r?\n)+)"),
    (("bearer",), r"(?i:bearer)[ \t]{1,4}(?=[\w.~+/-]{0,64}\d|[A-Za-z]{20})([\w.~+/|%-]{8,}=*)"),
    (("basic ",), r"Basic (?=[A-Za-z/]{0,64}[0-9=+])(?=[a-z0-9]{0,8}[A-Z]\w{0,8}[A-Z])([A-Za-z0-9+/]{14,}=*)"),
    (("cookie",), rf"""(?:(?i:cookie)["']?: ["']?|--cookie[ =]["']?)[\w.-]{{1,64}}={_HAS_LONG_VALUE}([^\r\n"'\\]+)"""),
    (("\ttrue\t", "\tfalse\t"), r"\t(?:TRUE|FALSE)\t\d{1,12}\t[^\t\n]{1,64}\t(\S{12,})"),  # A cookie jar.
    # In a URL. Digits and a slash after the colon are a port.
    (
        ("://",),
        r"""://[^\s/:"'\\]{0,128}:(?!\d{1,5}[/?#"'])((?:[^\s:]|:(?!//)){1,256})"""
        r"""@(?=[\w\[$-][\w.:$\[\]{},-]{0,128}(?![^\s/?"'\\)>;]))""",
    ),
    (("://",), r"://([A-Za-z0-9_-]{20,256})(?::x-oauth-basic|:)?@"),
    (("@tcp(", "@unix("), r"\w:(\S{1,128})@(?:tcp|unix)\("),
    (
        ("sqlplus", "oracle:thin", "expdp", "impdp"),
        r"(?:(?:sqlplus|expdp|impdp)(?: -\w+){0,3} |thin:)\w{1,32}/(\S{1,64})@",
    ),
    (("hooks.slack.com",), r"hooks\.slack\.com/\w{1,16}/([A-Za-z0-9/]{16,})"),
    (("/webhooks/",), r"discord(?:app)?\.com/api/webhooks/\d{1,24}/([\w-]{20,})"),
    (("incomingwebhook/",), r"IncomingWebhook/([\w/-]{20,})"),
    (("reset-password/", "password-reset/", "password/reset/"), r"(?:reset-password|password.reset)/(\w{24,200})"),
    # OpenWeather, Open Exchange Rates and Wolfram call their keys ids.
    (("appid=", "app_id="), r"[?&;](?i:app_?id)=([0-9a-f]{32}|[A-Z0-9]{6}-[A-Z0-9]{10})(?![\w-])"),
    (("hooks.zapier",), r"hooks\.zapier\.com/hooks/catch/([\w/]{8,})"),
    ((".infura.io", ".alchemy.com"), r"\.(?:infura\.io|alchemy\.com)/v\d/([\w-]{20,})"),
    # On a command line.
    *(
        ((*programs.split(),), rf"\b(?:{programs.replace(' ', '|')})\b(?:{_OPTIONS} {flag}{_ARGUMENT}|{_NO_FLAG})")
        for flag, programs in _FLAGS.items()
    ),
    (
        (" login",),
        rf"\b(?:docker|podman|az|oc|cf|registry|skopeo|buildah|oras|crane|fly) login\b{_OPTIONS} -p ?{_ARGUMENT}",
    ),
    (
        ("curl", "http", "lftp"),
        r"\s(?:-[a-zA-Z]{0,4}[uU]|--user|--proxy-user|-a|--auth)[ =]?"
        r"""(?:'[^:'\n]{0,64}:([^'\n]+)'|"[^:"\n]{0,64}:([^"\n]+)"|[\w.@+/-]{0,64}:(?!//|\d+\s)([^\s'"]\S*))""",
    ),
    (("curl",), r"""\s(?:-u|--user) ['"]?(\w{20,256}):['"]?\s"""),
    (("sonar.login",), r"sonar\.login=(\w{20,})"),
    ((" auth ", " login "), r"\b(?:snyk auth|vault login|wandb login|cargo login) ((?=\S{0,32}\d)[\w.-]{20,})"),
    ((" login ",), r"(?m)^\w{1,8} LOGIN \S{1,64} (\S{4,})"),  # IMAP.
    (("smbclient", "rpcclient"), r"""\s-U ?['"]?[\w.\\/-]{1,64}%([^\s'"]+)"""),
    (("htpasswd",), rf"htpasswd -\w{{0,4}}b\w{{0,4}} (?:[^\s|>]{{1,128}} ){{1,2}}{_ARGUMENT}(?= ?(?:$|[\n|>]))"),
    (("rabbitmqctl",), rf"rabbitmqctl (?:add_user|change_password) \S{{1,64}} {_ARGUMENT}"),
    (("chpasswd",), r"""\w:([^\s'"]{1,128})['"]? ?\| ?(?:sudo )?chpasswd"""),
    (
        ("-stdin", "sudo -s", "--with-token"),
        r"""(?:echo|printf)(?: -n)? ['"]?(\S{1,256}?)['"]? ?\|[^\n|]{0,200}"""
        r"""(?:(?:\w-|passwd --)stdin|sudo -S|--with-token)""",
    ),
    (
        ("echo ", "printf "),
        rf"""(?:echo|printf)(?: -n)? {_ARGUMENT} ?> ?\S{{0,80}}(?:password|secret|token)(?:\.txt)?(?!\S)""",
    ),
    (("-asplaintext",), rf"ConvertTo-SecureString (?:-String )?{_QUOTED}"),
    (("mc alias",), rf"mc alias set (?:\S{{1,200}} ){{3}}{_ARGUMENT}"),
    (("akia", "asia"), r"(?s)A[KS]IA[A-Z0-9]{16}.{1,100}?(?<![\w+/])(?=[a-z0-9+/]{0,39}[A-Z])([\w+/]{40})(?![\w+/=])"),
    (("net use",), r"net (?:user [\w.-]{1,64}|use .{1,200}? /user:\S{1,64}) ([^\s/*]\S{3,})"),
    (("secret set", "secrets set"), rf"secrets? set\b{_OPTIONS} (?:--value|--body|-b) {_ARGUMENT}"),
    # In network devices' settings.
    (("snmp-server", "community"), r"(?:snmp-server community|r[ow]community) (?!public|private)(\S{4,})"),
    (("secret ", "password "), r"(?m)\b(?:secret|password) [05789] (\S{4,})$"),
    (("-server key", "isakmp key"), r"(?:(?:tacacs|radius)-server|isakmp) key (?:[067] )?(\S{4,})"),
    ((" md5 ", "key-string"), r"(?m)(?:key \d{1,3} md5|key-string) (?:[07] )?(\S{6,})$"),
    (("snmp-server user",), r" auth (?:md5|sha\S{0,8}) (\S{6,})"),
    (("snmp-server user",), r" priv (?:3?des|aes(?: \d{3})?) (\S{6,})"),
    (("rtmp",), r"rtmps?://[\w.:-]{1,128}/\w{1,16}/((?=[\w-]{0,64}\d)[\w-]{20,})"),
    (("stats auth",), r"stats auth [\w.-]{1,64}:(\S+)"),
    ((" on >",), r"user \S{1,64} on >(\S+)"),  # An access list of Redis.
    (("]:587", "]:465", "]:25"), r"(?m)^\[[\w.-]{1,128}\]:\d{2,3}[ \t]{1,32}[\w.@+-]{1,64}:(\S+)$"),  # Postfix's relay.
    # In prose, as in "Login: ann / Summer2024".
    (
        ("login", "credentials", "creds"),
        rf"(?i:login|credentials|creds)(?: (?:with|as|are|is|using)|[^\n:]{{0,32}}:)?[\s`*]{{1,4}}{_USER}`?"
        rf"(?: / |:|/)`?({_CHOSEN})(?=[`.,)]?(?!\S))",
    ),
    (("log in as", "sign in as", "login as"), rf"""in as {_QUOTED_USER} (?:with|and|using) {_QUOTED}"""),
    (("numerical password", "recovery key"), r"\b\d{6}(?:-\d{6}){7}\b"),
    # In code and queries.
    (
        ("connect(", "connection(", "jwt.", "hmac", "auth"),  # A key or a password among the arguments of a call.
        r"(?:[Cc]onnect(?:ion)?\(|jwt\.(?:en|de)code\(|hmac\.new\(|[Aa]uth[A-Za-z]{0,16}\(|omniauth :)"
        rf"""(?:[^\n()]{{0,200}}?, ?)?b?["']"""
        rf"""({_CHOSEN}(?<![a-z]\d\d)|(?=[A-Za-z]{{0,32}}\d)[A-Za-z0-9]{{32,128}})["']""",
    ),
    (("authentication_string", "password '*"), r"\*([0-9A-F]{40})\b"),  # MySQL's hash.
    # A wallet's private key. A transaction's hash has the same shape, so only its place tells.
    (("accounts",), rf"""accounts["']?: ?\[\s{{0,32}}["']({_WALLET_KEY}(?:["'],\s{{0,32}}["']{_WALLET_KEY})*)["']"""),
    (
        ("wallet(", "toaccount(", "from_key("),
        rf"""(?:Wallet|[kK]eyToAccount|from_key)\(\s{{0,32}}["']({_WALLET_KEY})["']""",
    ),
    (("plainauth(",), rf"""PlainAuth\("", [^,\n]{{1,200}}, {_QUOTED}"""),
    (
        ('client("ac', "client('ac", 'twilio("ac', "twilio('ac"),
        r"""["']AC[0-9a-f]{32}["'],\s{0,32}["']([0-9a-f]{32})["']""",
    ),  # Twilio's account, and its token.
    (("mysqli", "new pdo"), rf"(?:mysqli(?:_connect)?|new PDO)\([^,\n]{{1,200}},\s{{0,32}}{_LOGIN}{_QUOTED}"),
    (("identified ",), rf"(?i)identified (?:with \w{{1,40}} )?by (?:{_QUOTED}|(\w*\d\w*))"),
    (
        ("auth", "login(", "credential(", "credentials("),
        rf"(?:[Aa]uth ?[=(] ?[(\[]?|[Ll]ogin\(|Credentials?\(){_LOGIN}{_QUOTED}",
    ),
    (("getconnection(",), rf"getConnection\([^,\n]{{1,200}},\s{{0,32}}{_LOGIN}{_QUOTED}"),
    (("auth ",), r"(?m)(?:^|> )AUTH (?:\w{1,32} )?(\S{6,})$"),
    # In credential files: .pgpass, and the hashes of /etc/shadow and .htpasswd.
    (
        (":543", ":*:", ":6432:"),
        r"(?m)(?:^|\t)[\w.*-]{1,128}:(?:\d{4,5}|\*):(?!-?\d+:)[\w*-]{1,64}:[\w.*@-]{1,64}:(\S+)$",
    ),
    (("$",), r"\$(?:[156y]|2[aby]|apr1|argon2i?d?|scrypt|pbkdf2[\w-]{0,8})\$[\w./$=,+]{20,}"),
)
TRIGGERS: dict[str, list[str]] = {}
for _literals, _pattern in _PLACES:
    for _literal in _literals:
        TRIGGERS.setdefault(_literal, []).append(_pattern)


def find(text: str, lowered: str, present: set[str], budget: Budget) -> Iterator[tuple[int, int]]:
    """The secrets in known places. `present` has the `TRIGGERS` that are in the text."""
    patterns = set()
    for literal in present.intersection(TRIGGERS):
        budget.spend(Cost.GLANCE * lowered.count(literal))  # A pattern may read a line from each.
        patterns.update(TRIGGERS[literal])
    for pattern in patterns:
        budget.spend(len(text) // _SCANNED_FOR_ONE_UNIT)
        for match in compiled(pattern).finditer(text):
            budget.spend(Cost.JUDGEMENT)
            group = match.lastindex or 0
            if match[group].lower() not in _EXAMPLES and not is_stand_in(match[group]):
                yield match.span(group)


def is_inside_key(line: str, was_inside: bool) -> bool:
    """Whether the line after `line` belongs to a private key, for a file that comes as a list of lines."""
    if "PRIVATE KEY" not in line[:256]:
        return was_inside
    return "-----BEGIN" in line and "-----END" not in line
