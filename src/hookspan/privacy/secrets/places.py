"""Places where a credential stands with no name of its own: in a URL, after a short flag, in a file's fixed column.

The patterns with `(?x)` ignore spaces and comments, so a space that must match is written `[ ]` in them.
"""

from __future__ import annotations

from collections.abc import Iterator

from .budget import Budget, Cost
from .values import compiled, is_stand_in


class Place:
    """One place of a secret.

    `pattern` is tried if the text, in lower case, has one of the `triggers`. The last of its groups that matched is the
    secret. With no group, all of it is.
    """

    def __init__(self, *, triggers: list[str], pattern: str) -> None:
        self.triggers = triggers
        self.pattern = pattern


_EXAMPLES = ("password", "pass", "passwd", "pwd", "secret", "token", "tokens")
_SCANNED_FOR_ONE_UNIT = 100  # How many characters a pattern reads for one unit of a budget.

# Pieces that capture a secret.
_QUOTED = r"""(?:'([^'\n]+)'|"([^"\n]+)")"""
_ARGUMENT = r"""(?:'([^'\n]+)'|"([^"\n]+)"|([^\s'"-]\S*))"""  # In quotes, or a word that is no flag.

# Pieces that capture nothing.
_OPTIONS = r"(?:[^\n|;&]|\\\n){0,300}?"  # The rest of one command.
_USER = r"[\w.@-]{2,64}"
_USER_ARGUMENT = r"""["'][^"'\n]{1,64}["'],\s{0,32}"""  # "ann",
_FIRST_ARGUMENT = r"[^,\n]{1,200},\s{0,32}"
_CHOSEN = r"[A-Za-z][A-Za-z@$0134]{3,24}[a-z](?:[#!@$%*]\d{1,4}|\d{2,4}[#!@$%*?]{0,2}|\d[#!@$%*?])"  # Summer2024!
_RECOVERY_CODE = r"(?:[A-Za-z0-9]{4,6}-[A-Za-z0-9]{4,6}(?:-[A-Za-z0-9]{4,6})?|\d{4} ?\d{4}|[0-9a-f]{8,16})(?!\S)"
_WALLET_KEY = r"(?:0x)?[0-9a-fA-F]{64}"

_IN_KEY_FILES = (
    # A private key in PEM.
    Place(
        triggers=["private key"],
        pattern=r"""(?x)
            -----BEGIN[ ] [A-Z0-9 ]{0,24} PRIVATE[ ]KEY (?:[ ]BLOCK)? -----
            (?!["'`][),;])                           # Not code that only names this line.
            (?: [^-]+ | -(?!----) )*
            (?: -----END[ ] [A-Z0-9 ]{0,48} ----- )?  # A cut may have taken its end.
        """,
    ),
    # The tail of one.
    Place(triggers=["-----end"], pattern=r"(?m)\A(?:[A-Za-z0-9+/=]{1,80}\r?\n)+(?=-----END [A-Z ]{0,24}PRIVATE KEY)"),
    # OpenVPN's shared key.
    Place(triggers=["openvpn static"], pattern=r"-----BEGIN OpenVPN Static key V1-----\s+([0-9a-f\s]+[0-9a-f])"),
    # PuTTY's private key.
    Place(triggers=["private-lines"], pattern=r"Private-Lines: \d+\s+((?:[A-Za-z0-9+/=]{4,}\r?\n)+)"),
    # The private parts of a JSON web key.
    Place(triggers=['"kty"'], pattern=r'"(?:d|p|q|dp|dq|qi|k)": ?"([\w-]{20,})"'),
)

_IN_CREDENTIAL_FILES = (
    # .pgpass
    Place(
        triggers=[":543", ":*:", ":6432:"],
        pattern=r"""(?xm)
            (?:^|\t) [\w.*-]{1,128}     # The host.
            : (?:\d{4,5}|\*)            # The port.
            : (?!-?\d+:) [\w*-]{1,64}   # The database.
            : [\w.*@-]{1,64}            # The user.
            : (\S+) $
        """,
    ),
    # The hashes of /etc/shadow and .htpasswd.
    Place(triggers=["$"], pattern=r"\$(?:[156y]|2[aby]|apr1|argon2i?d?|scrypt|pbkdf2[\w-]{0,8})\$[\w./$=,+]{20,}"),
    # LDAP's hashes.
    Place(triggers=["{ssha", "{sha}"], pattern=r"\{S?SHA\d{0,3}\}([A-Za-z0-9+/]{20,}=*)"),
    # MySQL's hashes.
    Place(triggers=["authentication_string", "password '*"], pattern=r"\*([0-9A-F]{40})\b"),
    # A cookie jar.
    Place(triggers=["\ttrue\t", "\tfalse\t"], pattern=r"\t(?:TRUE|FALSE)\t\d{1,12}\t[^\t\n]{1,64}\t(\S{12,})"),
    # A generated password in Terraform's state.
    Place(triggers=['"random_password"'], pattern=r'"result": "((?:[^"\\\n]|\\.){8,200})"'),
    # A sensitive output of Terraform.
    Place(
        triggers=['"sensitive"'],
        pattern=r'"sensitive": ?true,\s*"type": ?"string",\s*"value": ?"((?:[^"\\\n]|\\.){1,2000})"',
    ),
    # AWS's secret key, soon after its id.
    Place(
        triggers=["akia", "asia"],
        pattern=r"""(?xs)
            A[KS]IA[A-Z0-9]{16} .{1,100}?
            (?<![\w+/]) (?=[a-z0-9+/]{0,39}[A-Z]) ([\w+/]{40}) (?![\w+/=])    # A capital tells it from a digest.
        """,
    ),
)

_IN_PROTOCOLS = (
    # Bearer x, where x is no word of a sentence.
    Place(triggers=["bearer"], pattern=r"(?i:bearer)[ \t]{1,4}(?=[\w.~+/-]{0,64}\d|[A-Za-z]{20})([\w.~+/|%-]{8,}=*)"),
    # Basic x
    Place(
        triggers=["basic "],
        pattern=r"""(?x)
            Basic[ ]
            (?=[A-Za-z/]{0,64}[0-9=+]) (?=[a-z0-9]{0,8}[A-Z]\w{0,8}[A-Z])    # Base64, and no word.
            ([A-Za-z0-9+/]{14,}=*)
        """,
    ),
    # Cookie: id=x
    Place(
        triggers=["cookie"],
        pattern=r"""(?x)
            (?: (?i:cookie)["']?:[ ]["']? | --cookie[ =]["']? )
            [\w.-]{1,64} =
            (?= (?:[^\r\n]{0,400}=)? (?!\d+\b) [\w%+:-]{8} )    # One of the cookies has a long value.
            ([^\r\n"'\\]+)
        """,
    ),
    # IMAP: a1 LOGIN ann x
    Place(triggers=[" login "], pattern=r"(?m)^\w{1,8} LOGIN \S{1,64} (\S{4,})"),
    # SMTP and Redis: AUTH PLAIN x
    Place(triggers=["auth "], pattern=r"(?m)(?:^|> )AUTH (?:\w{1,32} )?(\S{6,})$"),
)

_IN_URLS = (
    # https://ann:x@host
    Place(
        triggers=["://"],
        pattern=r"""(?x)
            :// [^\s/:"'\\]{0,128} :                                     # The user.
            (?!\d{1,5}[/?#"'])                                           # Not a port.
            ( (?:[^\s:]|:(?!//)){1,256} )
            @ (?= [\w\[$-] [\w.:$\[\]{},-]{0,128} (?![^\s/?"'\\)>;]) )   # The host.
        """,
    ),
    # https://x@host
    Place(triggers=["://"], pattern=r"://([A-Za-z0-9_-]{20,256})(?::x-oauth-basic|:)?@"),
    # Go's MySQL driver: ann:x@tcp(host)
    Place(triggers=["@tcp(", "@unix("], pattern=r"\w:(\S{1,128})@(?:tcp|unix)\("),
    # Oracle: ann/x@host
    Place(
        triggers=["sqlplus", "oracle:thin", "expdp", "impdp"],
        pattern=r"(?:(?:sqlplus|expdp|impdp)(?: -\w+){0,3} |thin:)\w{1,32}/(\S{1,64})@",
    ),
    # The webhooks of Slack, Discord, Teams and Zapier.
    Place(triggers=["hooks.slack.com"], pattern=r"hooks\.slack\.com/\w{1,16}/([A-Za-z0-9/]{16,})"),
    Place(triggers=["/webhooks/"], pattern=r"discord(?:app)?\.com/api/webhooks/\d{1,24}/([\w-]{20,})"),
    Place(triggers=["incomingwebhook/"], pattern=r"IncomingWebhook/([\w/-]{20,})"),
    Place(triggers=["hooks.zapier"], pattern=r"hooks\.zapier\.com/hooks/catch/([\w/]{8,})"),
    # A link that resets a password.
    Place(
        triggers=["reset-password/", "password-reset/", "password/reset/"],
        pattern=r"(?:reset-password|password.reset)/(\w{24,200})",
    ),
    # OpenWeather, Open Exchange Rates and Wolfram call their keys ids.
    Place(
        triggers=["appid=", "app_id="], pattern=r"[?&;](?i:app_?id)=([0-9a-f]{32}|[A-Z0-9]{6}-[A-Z0-9]{10})(?![\w-])"
    ),
    # The key of a blockchain's gateway.
    Place(triggers=[".infura.io", ".alchemy.com"], pattern=r"\.(?:infura\.io|alchemy\.com)/v\d/([\w-]{20,})"),
    # The key of a video stream.
    Place(triggers=["rtmp"], pattern=r"rtmps?://[\w.:-]{1,128}/\w{1,16}/((?=[\w-]{0,64}\d)[\w-]{20,})"),
)


def _after_flag(flag: str, *, of: str) -> Place:
    """The place after a flag that takes a password only in the programs that `of` lists."""
    programs = of.split()
    any_program = "|".join(programs)
    no_flag = r"[^\n|;&]{0,200}()"  # Finds nothing, but passes over the command, so that it is not read again.
    return Place(triggers=programs, pattern=rf"\b(?:{any_program})\b(?:{_OPTIONS} {flag}{_ARGUMENT}|{no_flag})")


_IN_COMMANDS = (
    _after_flag("-p", of="mysql mariadb mysqldump mysqladmin 7z 7za rar unrar"),
    _after_flag("-p ?", of="sshpass mongo mongosh mongodump mongorestore cqlsh cypher-shell twine useradd"),
    _after_flag("-P ?", of="sqlcmd bcp zip unzip ipmitool mosquitto_pub mosquitto_sub"),
    _after_flag("-a ", of="redis-cli valkey-cli"),
    _after_flag("-w ?", of="ldapsearch ldapadd ldapmodify ldapwhoami ldapdelete add-generic-password"),
    _after_flag("-k ", of="openssl nuget"),
    _after_flag("-t ", of="codecov"),
    _after_flag("/p ", of="signtool"),
    _after_flag("/p:", of="xfreerdp"),
    _after_flag("/rp ", of="schtasks"),
    _after_flag("-[NP] ", of="ssh-keygen"),
    _after_flag("-[AX] ", of="snmpwalk snmpget"),
    # docker login -p x
    Place(
        triggers=[" login"],
        pattern=(
            r"\b(?:docker|podman|az|oc|cf|registry|skopeo|buildah|oras|crane|fly) login\b"
            rf"{_OPTIONS} -p ?{_ARGUMENT}"
        ),
    ),
    # curl -u ann:x
    Place(
        triggers=["curl", "http", "lftp"],
        pattern=r"""(?x)
            \s (?: -[a-zA-Z]{0,4}[uU] | --user | --proxy-user | -a | --auth ) [ =]?
            (?: ' [^:'\n]{0,64} : ([^'\n]+) '
              | " [^:"\n]{0,64} : ([^"\n]+) "
              | [\w.@+/-]{0,64} : (?!//|\d+\s) ([^\s'"]\S*)    # Neither a URL nor a port.
            )
        """,
    ),
    # curl -u x:
    Place(triggers=["curl"], pattern=r"""\s(?:-u|--user) ['"]?(\w{20,256}):['"]?\s"""),
    # mvn -Dsonar.login=x
    Place(triggers=["sonar.login"], pattern=r"sonar\.login=(\w{20,})"),
    # vault login x
    Place(
        triggers=[" auth ", " login "],
        pattern=r"\b(?:snyk auth|vault login|wandb login|cargo login) ((?=\S{0,32}\d)[\w.-]{20,})",
    ),
    # smbclient -U ann%x
    Place(triggers=["smbclient", "rpcclient"], pattern=r"""\s-U ?['"]?[\w.\\/-]{1,64}%([^\s'"]+)"""),
    # htpasswd -b file ann x
    Place(
        triggers=["htpasswd"],
        pattern=r"htpasswd -\w{0,4}b\w{0,4} (?:[^\s|>]{1,128} ){1,2}" + _ARGUMENT + r"(?= ?(?:$|[\n|>]))",
    ),
    # rabbitmqctl add_user ann x
    Place(triggers=["rabbitmqctl"], pattern=r"rabbitmqctl (?:add_user|change_password) \S{1,64} " + _ARGUMENT),
    # echo ann:x | chpasswd
    Place(triggers=["chpasswd"], pattern=r"""\w:([^\s'"]{1,128})['"]? ?\| ?(?:sudo )?chpasswd"""),
    # echo x | docker login --password-stdin
    Place(
        triggers=["-stdin", "sudo -s", "--with-token"],
        pattern=r"""(?x)
            (?:echo|printf) (?:[ ]-n)? [ ] ['"]? (\S{1,256}?) ['"]? [ ]?
            \| [^\n|]{0,200} (?: (?:\w-|passwd[ ]--)stdin | sudo[ ]-S | --with-token )
        """,
    ),
    # echo x > db_password.txt
    Place(
        triggers=["echo ", "printf "],
        pattern=r"(?:echo|printf)(?: -n)? " + _ARGUMENT + r" ?> ?\S{0,80}(?:password|secret|token)(?:\.txt)?(?!\S)",
    ),
    # PowerShell: ConvertTo-SecureString "x" -AsPlainText
    Place(triggers=["-asplaintext"], pattern=r"ConvertTo-SecureString (?:-String )?" + _QUOTED),
    # MinIO: mc alias set name url ann x
    Place(triggers=["mc alias"], pattern=r"mc alias set (?:\S{1,200} ){3}" + _ARGUMENT),
    # An Expect script's answer to a prompt.
    Place(triggers=['send "', "send -- "], pattern=r'assword[^\n]{0,16}\s{1,32}send (?:-- )?"([^"\s\\]{4,128})\\[rn]"'),
    # Windows: net user ann x
    Place(triggers=["net use"], pattern=r"net (?:user [\w.-]{1,64}|use .{1,200}? /user:\S{1,64}) ([^\s/*]\S{3,})"),
    # gh secret set NAME --body x
    Place(
        triggers=["secret set", "secrets set"], pattern=rf"secrets? set\b{_OPTIONS} (?:--value|--body|-b) {_ARGUMENT}"
    ),
)

_IN_SETTINGS = (
    # SNMP's community, and the two passwords of its users.
    Place(
        triggers=["snmp-server", "community"],
        pattern=r"(?:snmp-server community|r[ow]community) (?!public|private)(\S{4,})",
    ),
    Place(triggers=["snmp-server user"], pattern=r" auth (?:md5|sha\S{0,8}) (\S{6,})"),
    Place(triggers=["snmp-server user"], pattern=r" priv (?:3?des|aes(?: \d{3})?) (\S{6,})"),
    # A router's passwords and keys. A digit before one says how it is encoded.
    Place(triggers=["secret ", "password "], pattern=r"(?m)\b(?:secret|password) [05789] (\S{4,})$"),
    Place(
        triggers=["-server key", "isakmp key"],
        pattern=r"(?:(?:tacacs|radius)-server|isakmp) key (?:[067] )?(\S{4,})",
    ),
    Place(triggers=[" md5 ", "key-string"], pattern=r"(?m)(?:key \d{1,3} md5|key-string) (?:[07] )?(\S{6,})$"),
    # HAProxy: stats auth ann:x
    Place(triggers=["stats auth"], pattern=r"stats auth [\w.-]{1,64}:(\S+)"),
    # Redis: user ann on >x
    Place(triggers=[" on >"], pattern=r"user \S{1,64} on >(\S+)"),
    # Postfix: [host]:587 ann:x
    Place(
        triggers=["]:587", "]:465", "]:25"],
        pattern=r"(?m)^\[[\w.-]{1,128}\]:\d{2,3}[ \t]{1,32}[\w.@+-]{1,64}:(\S+)$",
    ),
    # A Wi-Fi password, from netsh.
    Place(triggers=["key content"], pattern=r"Key Content {1,32}: ([^\r\n]+)"),
)

_IN_PROSE = (
    # Login: ann / x
    Place(
        triggers=["login", "credentials", "creds"],
        pattern=(
            r"(?i:login|credentials|creds)(?: (?:with|as|are|is|using)|[^\n:]{0,32}:)?[\s`*]{1,4}"
            rf"{_USER}`?(?: / |:|/)`?({_CHOSEN})(?=[`.,)]?(?!\S))"
        ),
    ),
    # admin:x
    Place(triggers=["admin:", "root:"], pattern=rf"(?<![\w/.-])(?:admin|root):({_CHOSEN})(?![^\s\"'`@])"),
    # I log in as "ann" with "x"
    Place(
        triggers=["log in as", "sign in as", "login as"],
        pattern=rf"""in as ["']{_USER}["'] (?:with|and|using) {_QUOTED}""",
    ),
    # Codes for a second factor, below their heading.
    Place(
        triggers=["recovery codes", "backup codes"],
        pattern=(
            r"(?i:(?:recovery|backup) codes)[^\n]{0,80}\n\s{0,16}"
            rf"((?:{_RECOVERY_CODE}\s{{1,16}}){{1,23}}{_RECOVERY_CODE})"
        ),
    ),
    # BitLocker's recovery key.
    Place(triggers=["numerical password", "recovery key"], pattern=r"\b\d{6}(?:-\d{6}){7}\b"),
)

_IN_CODE = (
    # A password or a key among the arguments of a call that connects or signs.
    Place(
        triggers=["connect(", "connection(", "jwt.", "hmac", "auth"],
        pattern=(
            r"(?:[Cc]onnect(?:ion)?\(|jwt\.(?:en|de)code\(|hmac\.new\(|[Aa]uth[A-Za-z]{0,16}\(|omniauth :)"
            r"(?:[^\n()]{0,200}?, ?)?"  # Earlier arguments.
            rf"""b?["']({_CHOSEN}(?<![a-z]\d\d)|(?=[A-Za-z]{{0,32}}\d)[A-Za-z0-9]{{32,128}})["']"""
        ),
    ),
    # auth=("ann", "x")
    Place(
        triggers=["auth", "login(", "credential(", "credentials("],
        pattern=r"(?:[Aa]uth ?[=(] ?[(\[]?|[Ll]ogin\(|Credentials?\()" + _USER_ARGUMENT + _QUOTED,
    ),
    # Java: getConnection(url, "ann", "x")
    Place(triggers=["getconnection("], pattern=r"getConnection\(" + _FIRST_ARGUMENT + _USER_ARGUMENT + _QUOTED),
    # PHP: new PDO(dsn, "ann", "x")
    Place(
        triggers=["mysqli", "new pdo"],
        pattern=r"(?:mysqli(?:_connect)?|new PDO)\(" + _FIRST_ARGUMENT + _USER_ARGUMENT + _QUOTED,
    ),
    # Go: smtp.PlainAuth("", user, "x", host)
    Place(triggers=["plainauth("], pattern=r'PlainAuth\("", [^,\n]{1,200}, ' + _QUOTED),
    # Twilio: Client("AC...", "x")
    Place(
        triggers=['client("ac', "client('ac", 'twilio("ac', "twilio('ac"],
        pattern=r"""["']AC[0-9a-f]{32}["'],\s{0,32}["']([0-9a-f]{32})["']""",
    ),
    # SQL: IDENTIFIED BY 'x'
    Place(triggers=["identified "], pattern=rf"(?i)identified (?:with \w{{1,40}} )?by (?:{_QUOTED}|(\w*\d\w*))"),
    # A wallet's private key, in a list or a call. A transaction's hash has the same shape, so only its place tells.
    Place(
        triggers=["accounts"],
        pattern=rf"""accounts["']?: ?\[\s{{0,32}}["']({_WALLET_KEY}(?:["'],\s{{0,32}}["']{_WALLET_KEY})*)["']""",
    ),
    Place(
        triggers=["wallet(", "toaccount(", "from_key("],
        pattern=rf"""(?:Wallet|[kK]eyToAccount|from_key)\(\s{{0,32}}["']({_WALLET_KEY})["']""",
    ),
)


def _patterns_by_trigger(*groups: tuple[Place, ...]) -> dict[str, list[str]]:
    patterns: dict[str, list[str]] = {}
    for group in groups:
        for place in group:
            for trigger in place.triggers:
                patterns.setdefault(trigger, []).append(place.pattern)
    return patterns


TRIGGERS = _patterns_by_trigger(
    _IN_KEY_FILES, _IN_CREDENTIAL_FILES, _IN_PROTOCOLS, _IN_URLS, _IN_COMMANDS, _IN_SETTINGS, _IN_PROSE, _IN_CODE
)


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
