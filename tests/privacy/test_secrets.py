import json

import pytest

from hookspan import Policy
from hookspan.privacy import Gate

# Put together here, so that no scanner takes this file for a leak.
BODY = "Zq8" + "x7Kp2Lm9" * 5
TOKENS = {
    "anthropic": f"sk-ant-api03-{BODY}",
    "openai": f"sk-{BODY}",
    "openai project": f"sk-proj-{BODY}_-{BODY}",
    "aws": "AKIA" + "IOSFODNN7EXAMPLE",
    "github": f"ghp_{BODY}",
    "github fine-grained": f"github_pat_11A_{BODY}",
    "slack": f"xoxb-1234-5678-{BODY}",
    "slack, at its shortest": f"xoxb-{BODY[:10]}",
    "google": f"AIza{BODY[:35]}",
    "google oauth": f"ya29.{BODY}",
    "stripe": f"sk_live_{BODY}",
    "jwt": f"eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.{BODY}",
    "private key": f"-----BEGIN RSA PRIVATE KEY-----\nProc-Type: 4\n{BODY}\n{BODY}\n-----END RSA PRIVATE KEY-----",
}


def scrubbed(value, **policy):
    return Policy(**policy).filter({"tool_response": value})["tool_response"]


@pytest.mark.parametrize(
    "around", ["{}", "a {} b", "({})", r"one\n{}\ntwo", "\x1b[1m{}\x1b[0m", "long " * 30 + "{}"], ids=range(6)
)
@pytest.mark.parametrize("token", TOKENS.values(), ids=TOKENS)
def test_a_token_in_a_known_format_goes(token, around):
    assert scrubbed(around.format(token)) == around.format("[redacted]")


@pytest.mark.parametrize(
    "template",
    [
        "curl -H 'Authorization: Bearer {}' x",
        "authorization: basic {}",
        "x-api-key: {}\nnext",
        "Cookie: session={}",
        "postgres://ann:{}@db/main",
        "redis://:{}@cache",
        "Bearer {}",
        "A=1\nDB_PASSWORD={}\nB=2",
        "export STRIPE_KEY='{}'",
        "     3\tAWS_SECRET_ACCESS_KEY={}",
        "aws_secret_access_key = {}\n",
        "db:\n  password: {}\n",
        '{{"name": "x", "apiKey": "{}", "n": 1}}',
        r'"{{\"client_secret\": \"{}\"}}"',
        "{{'token': '{}'}}",
        "mysql --password={} db",
        "https://x.test/?access_token={}",
        'password = "{}"',
        "DB_PASSWORD_PROD={}",
        "SECRET_FOR_BILLING={}",
        "db:\n  password: {}  # rotate\n",
        '{{"Authorization": "{}", "api_key_2": "{}"}}'.replace("{}", "{0}"),
    ],
)
def test_a_value_in_a_telling_place_goes(template):
    assert scrubbed(template.format("hunter2hunter2")) == template.format("[redacted]")


@pytest.mark.parametrize("value", ["$Uper5ecret", "lettersonly"])
@pytest.mark.parametrize(
    "template", ["     1\tdb_password={}", "+db_password={}", ".env:3:db_password={}", "POSTGRES_PASSWORD: {}\n"]
)
def test_a_value_goes_behind_a_tools_line_marks_and_with_no_digit(template, value):
    assert scrubbed(template.format(value)) == template.format("[redacted]")


def test_lists_of_keys_go():
    assert "abc" not in scrubbed('{"api_keys": ["abc", "abcd"]}') + json.dumps(scrubbed({"secrets": ["abc"]}))


def test_a_private_key_goes_also_as_a_list_of_lines():
    lines = ["+before", *(f"+{line}" for line in TOKENS["private key"].splitlines()), "+after"]
    assert scrubbed(lines) == ["+before", "+[redacted]", *["[redacted]"] * 4, "+after"]


def test_a_weak_known_password_spoils_neither_names_nor_other_finds(monkeypatch):
    monkeypatch.setenv("A_PASSWORD", "password")
    monkeypatch.setenv("DATABASE_URL", "x://ann:postgres@db")
    assert scrubbed("mcp__postgres__query postgres") == "mcp__postgres__query [redacted]"
    assert "hunter2" not in scrubbed("password=hunter2")


def test_values_with_spaces_and_quotes_go_whole():
    assert scrubbed('PASSWORD="correct horse"') == 'PASSWORD="[redacted]"'
    assert json.loads(scrubbed(json.dumps({"password": 'a "b" c', "n": 1}))) == {"password": "[redacted]", "n": 1}
    assert scrubbed("https://ann:p@ss@host/x") == "https://ann:[redacted]@host/x"


def test_values_under_telling_keys_go_at_any_depth():
    value = {"a": [{"Authorization": "x", "api_key": "y", "password": 1234, "max_tokens": 5, "key": "k", "token": ""}]}
    kept = {"max_tokens": 5, "key": "k", "token": ""}
    assert scrubbed(value) == {"a": [dict.fromkeys(["Authorization", "api_key", "password"], "[redacted]") | kept]}


@pytest.mark.parametrize(
    "text",
    [
        "token = next(tokens)\nif token == 'NAME': pass",
        "def login(user, password=None, token: str = ''):",
        "connect(host, password=password, secret=self.secret)",
        "self.api_key = os.environ['API_KEY']\nself.token2 = token2\n",
        "API_KEY=$API_KEY TOKEN=${TOKEN} SECRET=<yours>",
        "The bearer of this token: a user. Forgot your password? Reset it.",
        "task-force-and-risk-assessment-framework, sk-learn, https://example.com:8080/a@b",
        "TOKEN_LIMIT=4096\nPASSWORD_FILE=/run/pw\nMAX_TOKENS=100\nclass A:\n    password: str\n    token: Token\n",
        "commit 9fceb02d0ae598e95dc970b74767f19372d61af8, max_tokens=1024, PWD=/x",
    ],
)
def test_code_and_prose_stay(text):
    assert scrubbed(text) == text


@pytest.mark.parametrize("name", ["input_tokens", "password", "token", "auth", "session", "api_key"])
@pytest.mark.parametrize("value", [120, 0.5, None, False, {}, [], {"region": "eu-west-1"}], ids=str)
def test_compact_json_keeps_what_follows_a_value_without_quotes(name, value):
    text = json.dumps([{name: value, "requestId": "a1B2c3D4", "n": {name: value}}], separators=(",", ":"))
    assert Policy().filter({"prompt": text}) == {"prompt": text}


def test_compact_json_still_loses_its_secrets():
    text = '{"password":12345678,"auth":{"user":"ann","token":"x7Kp2Lm9Qz4Rt8Vw"},"n":1}'
    clean = '{"password":[redacted],"auth":{"user":"ann","token":"[redacted]"},"n":1}'
    assert Policy().filter({"prompt": text}) == {"prompt": clean}


def test_secrets_in_the_environment_go_wherever_they_stand(monkeypatch):
    monkeypatch.setenv("SHOP_PASSWORD", "plain words only")
    monkeypatch.setenv("SHOP_TOKEN", "true")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-honeycomb-team=abcdefghij,other=value")
    assert scrubbed("it is plain words only, true, abcdefghij") == "it is [redacted], true, [redacted]"


def test_the_users_own_patterns_apply():
    assert scrubbed("order ORD-1234", redact=[r"ORD-\d+"]) == "order [redacted]"
    assert scrubbed({"card": 4111111111111111, "n": 1}, redact=[r"\d{16}"]) == {"card": "[redacted]", "n": 1}


@pytest.mark.parametrize("token", [TOKENS["github"], TOKENS["private key"], f"https://ann:{BODY}@db"])
@pytest.mark.parametrize("filler", ["word ", "/home/alice/acme "], ids=["plain", "shrinking"])
def test_no_piece_of_a_secret_survives_a_cut(token, filler):
    for times in range(10, 360):
        text = filler * times + f"{token} " + "word " * 500
        kept = Policy(max_bytes=300).filter({"cwd": "/home/alice/acme", "error": text})["error"]
        assert BODY[:3] not in kept
        assert "/home" not in kept


@pytest.mark.parametrize("before", ["", "long " * 30], ids=["alone", "in a long text"])
def test_a_slack_webhook_loses_its_key(before):
    url = before + "https://hooks.slack.com/services/"
    assert scrubbed(f"{url}T0/B0/{BODY}") == f"{url}[redacted]"


def test_what_the_gate_learns_applies_to_text_that_it_has_already_seen():
    gate, short = Gate(Policy()), "/srv/shop/a opensesame1"

    def seen():
        return [
            gate.label(short),
            gate.text(short + " " * 200).strip(),
            *json.loads(gate.json({short: short})).popitem(),
        ]

    assert seen() == [short] * 4
    gate.paths.add("/srv/shop")
    assert seen() == ["<dir>/a opensesame1"] * 4
    gate.secrets.add("opensesame1")
    assert seen() == ["<dir>/a [redacted]"] * 4


def test_a_number_is_judged_alike_under_a_key_that_is_new_and_one_that_is_known():
    plain, redacting = Gate(Policy()), Gate(Policy(redact=[r"^4111"]))
    assert [plain.json({"n": n}) for n in (7, 7, 1 << 300)] == ['{"n":7}', '{"n":7}', '{"n":"[integer, 301 bits]"}']
    assert [redacting.json({"n": 41111111}) for _ in range(2)] == ['{"n":"[redacted]"}'] * 2
