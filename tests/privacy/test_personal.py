"""Cards, personal data and pseudonyms. The cards are issuers' test numbers, and all else is made up."""

import json
import logging
import subprocess
import sys
from urllib.parse import quote, quote_plus

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from stdnum import luhn

from hookspan import Policy, ScrubbingSpanExporter
from hookspan.privacy import Gate
from hookspan.privacy.policy import policy_from_environment
from hookspan.privacy.pseudonyms import user_pseudonym

KEY = "a-made-up-key-for-pseudonyms"
R = "[redacted]"
VISA = "4111111111111111"


def clean(value, **policy):
    return Gate(Policy(**policy)).clean(value)


def with_luhn(digits):
    return digits + luhn.calc_check_digit(digits)


CARDS = [
    *(VISA, "4111 1111 1111 1111", "5555-5555-5555-4444", "2223 0031 2200 3222", "4111.1111.1111.1111"),
    *("378282246310005", "3782 822463 10005", "3782-8224-6310-005", "3056 930902 5904", "6011111111111117"),
    *("3530111333300000", "6200 0000 0000 0005", "4222222222222", "6205 5000 0000 0000 004"),
    "4111\xa01111\xa01111\xa01111",
]
PERSONAL = {
    "email": ["ann@example.com", "Ann.O'Neil+shop@mail.example.co.uk", "josé@müller.example", "12345@163.com"],
    "phone": [
        *("+1 415 555 2671", "+14155552671", "(415) 555-2671", "415-555-2671", "415.555.2671", "1-800-555-0199"),
        *("+44 (0)20 7946 0958", "+44 7700 900123", "020 7946 0958", "07700 900123", "+49 30 901820"),
        *("06 12 34 56 78", "+91-98765-43210", "0044 20 7946 0958", "+1 (555) 123-4567", "555-123-4567"),
    ],
    "iban": ["DE89370400440532013000", "GB82 WEST 1234 5698 7654 32", "fr14 2004 1010 0505 0001 3m02 606"],
    "ssn": ["536-90-4399", "536 90 4399", "123-45-6789"],
    "ip": ["203.0.113.7", "81.2.69.142", "192.168.1.20", "10.0.3.7", "2001:db8::8a2e:370:7334", "fe80::1"],
}
VALUES = [(card, R) for card in CARDS] + [(each, f"<{kind}>") for kind in PERSONAL for each in PERSONAL[kind]]
SETTINGS = ["{}", "It is {}.", "Ann,{},London", "| Ann | {} |", "('{}')", "请用{}谢谢", "a\n{}\nb", "\x1b[32m{}\x1b[0m"]


@pytest.mark.parametrize(("value", "placeholder"), VALUES)
def test_a_value_is_masked_wherever_it_stands_and_however_it_is_encoded(value, placeholder):
    for setting in SETTINGS:
        assert clean(setting.format(value), personal=True) == setting.format(placeholder)
    for encode in json.dumps, lambda text: json.dumps(json.dumps(text)), quote:
        assert clean(encode(f"a:\n{value} b"), personal=True) == encode("a:\nX b").replace("X", placeholder)
    assert clean({value: [value]}, personal=True) == {placeholder: [placeholder]}


@pytest.mark.parametrize(("value", "placeholder"), VALUES)
def test_only_cards_are_masked_by_default_and_a_list_picks_among_the_rest(value, placeholder):
    assert clean(value) == (R if placeholder == R else value)
    assert clean(value, personal=["iban"]) == (placeholder if placeholder in (R, "<iban>") else value)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("cvv: 123", f"cvv: {R}"),
        ("CVC2=1234&a=1", f"CVC2={R}&a=1"),
        ("the security code on the back is 737.", f"the security code on the back is {R}."),
        ('{\\"cardCvv\\": \\"123\\"}', f'{{\\"cardCvv\\": \\"{R}\\"}}'),
        ("card[cvc]=314&user[phone]=4155552671", f"card[cvc]={R}&user[phone]=<phone>"),
        ("1001 4111 1111 1111 1111", f"1001 {R}"),
        ("My number is 4155552671, at 23.20.1.5 or 8.8.8.8", "My number is <phone>, at <ip> or <ip>"),
        ("<cvv>123</cvv>", f"<cvv>{R}</cvv>"),
        (f"{VISA} 12/27 123", f"{R} 12/27 {R}"),
        (f"{VISA}|12|2027|123", f"{R}|12|2027|{R}"),
        ("4111 1111 1111 1111 123", f"{R} {R}"),
        ("3782 822463 10005, exp 01/28, 1234", f"{R}, exp 01/28, {R}"),
        (f"{VISA}, expires in May, code 123", f"{R}, expires in May, code {R}"),
        (f"cvv,name,card,amount\n123,Ann,{VISA},250", f"cvv,name,card,amount\n{R},Ann,{R},250"),
        (f"{VISA} 250.00 EUR, status code 402", f"{R} 250.00 EUR, status code 402"),
        ("4111 1111 1111 1111 5555 5555 5555 4444", f"{R} {R}"),
        (f"Ann,{VISA}.0", f"Ann,{R}.0"),
        ("card: 41111111 11111111", f"card: {R}"),
        ("4111 \x1b[01;31m\x1b[K1111\x1b[m\x1b[K 1111 1111", f"{R}\x1b[01;31m\x1b[K\x1b[m\x1b[K"),  # Colours stay.
        ("cc=" + quote_plus("4111 1111 1111 1111"), f"cc={R}"),
        ("phone: 4155552671, SSN 536904399", "phone: <phone>, SSN <ssn>"),
        ("Call me on 0171 234 56 78.", "Call me on <phone>."),
        ("+44 20 7946 0958 12 times", "<phone> 12 times"),
        ("id,phone,ssn\n4155552671,4155552671,536904399", "id,phone,ssn\n4155552671,<phone>,<ssn>"),
        ("nameserver 8.8.8.8\n1.2.3.4:443", "nameserver <ip>\n<ip>:443"),
        ("+ann@example.com b'ann@example.com'", "+<email> b'<email>'"),
        ("BE68 5390 0754 7034 from Ann", "<iban> from Ann"),
        ("IBANCH9300762011623852957", "IBAN<iban>"),
        ("Tax ID: 536904399", "Tax ID: <ssn>"),
        (f"%B{VISA}^DOE/JANE^2705101?", f"%B{R}^DOE/JANE^2705101?"),
        (f"pay the order {VISA} exp 12/27", f"pay the order {R} exp 12/27"),
        (f"invoice: {VISA}, and the CVC is 123", f"invoice: {R}, and the CVC is {R}"),
        (f"order {VISA} 12/27 123", f"order {R} 12/27 {R}"),
        ("for this order: 4111 1111 1111 1111", f"for this order: {R}"),
        ("para mi pedido 4111-1111-1111-1111", f"para mi pedido {R}"),
        ("the 3 digits on the back are 737", f"the 3 digits on the back are {R}"),
        ("Die Prüfnummer ist 552", f"Die Prüfnummer ist {R}"),
        ("código de seguridad: 381", f"código de seguridad: {R}"),
        ("セキュリティコードは829です", f"セキュリティコードは{R}です"),
        ("Mi móvil es 612 345 678", "Mi móvil es <phone>"),
        ("我的手机号是13812345678", "我的手机号是<phone>"),
        ("Телефон: 9123456789", "Телефон: <phone>"),
        ("nome;celular\nAna;11987654321", "nome;celular\nAna;<phone>"),
        ("(11) 98765-4321 or 8 (912) 345-67-89", "<phone> or <phone>"),
        ("wa.me/447911123456", "wa.me/<phone>"),
    ],
)
def test_context_tells_what_digits_are(text, expected):
    assert clean(text, personal=True) == expected


@pytest.mark.parametrize(
    "text",
    [
        *(with_luhn(digits) for digits in ("173546789012", "173546789012345", "173546789012345678", "912345678901234")),
        *(f"{label}{VISA}" for label in ("order ", "Order #", "order number is ", '"trace_id": ', "ORD-", "0.", "ab")),
        *(f"order_id,total\n{VISA},12", with_luhn("412345678901234567"), "4111 1111 1111 1112", f"{VISA}ab"),
        *("1000 4111 1111 1111 1111 2000", "41111111-1111-1111-1111-111111111111", "recv 1024", "discard code 404"),
        *("1.2.3.4", "version 81.2.69.142", "lib==4.12.0.88", "Chrome/120.0.0.0", "1.3.6.1.4.1.311", "v10.0.3.7"),
        *(f"{label}{VISA}" for label in ("Bestellnummer ", "número de pedido: ", "注文番号は", "Номер заказа: ")),
        *(f"order {VISA} {rest}" for rest in ("of 12/27", "expected 12/27/2026", "expires 12/27/2026", "has no CVV")),
        *("libXi 1.5.99.3", "Linux 5.15.0.91"),
        *('ObjectIdentifier("2.5.29.35")', "DFARS 252.227-7014", "the call (2026-07-28)"),
        *("127.0.0.1", "0.0.0.0:80", "255.255.255.0", "10.0.0.0/8", "::1", "a[2000::2]", "12:30:45", "std::face"),
        *("pkg@1.2.3", "@scope/pkg@1.2.3-beta.rc", "git@github.com:ann/shop.git", "icon@2x.png", "getty@tty1.service"),
        *("+@pytest.mark.slow", "a\\n@app.route", "ssh deploy@host.example.com", "x@self.weight", "me@host.example:/a"),
        *("2024-01-15 10:30:00 +0100", "+2024-01-15", "+12.3456789", "01.02.2024", "a\n+1234567890", "4155552671"),
        *("order 415-555-2671", "part 536-90-4399", "000-12-3456", "978-0-306-40615-7", "00 01 02 03 04 05 06"),
        *("DE89370400440532013001", "de12ab3 Fix 1234 things", "call 1735467890123", "100 200 300 4000"),
    ],
)
def test_look_alikes_stay(text):
    assert clean(text, personal=True) == text


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ({"n": int(VISA), "f": float(VISA), "cvv": 123, "amount": 123}, {"n": R, "f": R, "cvv": R, "amount": 123}),
        ({"number": VISA, "code": "123", "total": 250}, {"number": R, "code": R, "total": 250}),
        ([["Ann", VISA, "12/27", 123, 250]], [["Ann", R, "12/27", R, 250]]),
        ({"name": "cvc", "value": "123"}, {"name": "cvc", "value": R}),
        ({"phone": {"number": 4155552671}, "ssn": 36904399}, {"phone": {"number": "<phone>"}, "ssn": "<ssn>"}),
        ({"celular": 11987654321, "电话": "13812345678"}, {"celular": "<phone>", "电话": "<phone>"}),
        ({"Prüfnummer": 552, "安全码": "123", "menge": 552}, {"Prüfnummer": R, "安全码": R, "menge": 552}),
        ({"phones": ["4155552671"], "ip": "1.2.3.4"}, {"phones": ["<phone>"], "ip": "<ip>"}),
        ({"a@example.com": 1, "b@example.com": 2}, {"<email>": 1, "<email> (2)": 2}),
        ({"order_id": int(VISA), "id": VISA, "version": "81.2.69.142", "number": 4155552671, "code": 404}, None),
    ],
)
def test_numbers_and_keys_count_as_in_text(value, expected):
    gate = Gate(Policy(personal=True))
    assert [gate.clean(value), gate.clean(value)] == [expected or value] * 2  # The second time, it knows the keys.


def test_a_number_passes_the_mask_and_stays_a_number_if_that_leaves_it():
    masked = clean({"a": 1234567890123456, "b": 7, "c": True}, mask=lambda text: "<n>" if len(text) == 16 else text)
    assert masked == {"a": "<n>", "b": 7, "c": True}


def test_no_piece_of_a_value_survives_a_cut():
    for room in range(40, 70):
        text = Gate(Policy(personal=True, max_bytes=64)).text(" " * room + f"{VISA} ann@example.com " + "x " * 2000)
        assert "411" not in text and "ann" not in text


@pytest.mark.parametrize(
    "spellings",
    [
        ("ann@example.com", "Ann@Example.COM", "ann%40example.com", "ann\\u0040example.com"),
        ("+1 415 555 2671", "(415) 555-2671", "+14155552671", "1-415-555-2671"),
        ("+44 20 7946 0958", "020 7946 0958", "+44 (0)20 7946 0958", "0044 20 7946 0958"),
        ("DE89370400440532013000", "de89 3704 0044 0532 0130 00"),
        ("536-90-4399", "536 90 4399"),
        ("2001:db8::7:1", "2001:0DB8:0:0:0:0:7:1"),
    ],
)
def test_one_person_has_one_pseudonym_for_each_key(spellings):
    (pseudonym,) = {clean(each, personal=True, pseudonym_key=KEY) for each in spellings}
    assert pseudonym != clean(spellings[0], personal=True, pseudonym_key="another") != spellings[0]
    assert clean(pseudonym, personal=True, pseudonym_key=KEY) == pseudonym


def test_pseudonyms_never_change_and_are_not_hashed_again():
    """The digits are from `openssl dgst -sha256 -hmac`."""
    text = f"ann@example.com {VISA} <phone:12345678> {KEY}"
    assert clean(text, personal=True, pseudonym_key=KEY) == f"<email:55d5d446> {R} <phone:12345678> {R}"
    assert user_pseudonym("Ann@example.com", KEY) == user_pseudonym("<user:55d5d446>", KEY) == "<user:55d5d446>"


def test_a_user_id_gets_a_pseudonym_or_else_a_warning_if_it_is_masked(caplog):
    assert Gate(Policy(pseudonym_key=KEY)).attribute("user.id", 42) == user_pseudonym("42", KEY)
    assert Gate(Policy(personal=True)).attribute("user.id", "u-42") == "u-42"
    assert Gate(Policy(personal=True)).attribute("user.id", "ann@example.com") == "<email>"
    assert [record.levelno for record in caplog.records if "pseudonym_key" in record.message] == [logging.WARNING]
    caplog.clear()


def test_other_codes_spans_are_masked_all_over():
    kept = InMemorySpanExporter()
    provider = TracerProvider(shutdown_on_exit=False)
    policy = Policy(personal=True, pseudonym_key=KEY)
    provider.add_span_processor(SimpleSpanProcessor(ScrubbingSpanExporter(ScrubbingSpanExporter(kept, policy), policy)))
    given = {"user.id": "u-42", "paid.with": [int(VISA), 7], "customer.phone": 4155552671, "order.id": int(VISA)}
    with pytest.raises(KeyError), provider.get_tracer("app").start_as_current_span("ann@example.com", attributes=given):
        raise KeyError("ann@example.com")
    (span,) = kept.get_finished_spans()
    assert "example.com" not in span.to_json()
    phone = clean("+1 415 555 2671", personal=True, pseudonym_key=KEY)
    masked = {"user.id": user_pseudonym("u-42", KEY), "paid.with": (R, "7"), "customer.phone": phone}
    assert dict(span.attributes) == given | masked


def test_the_variables_set_both_and_the_key_is_never_shown(monkeypatch):
    monkeypatch.setenv("HOOKSPAN_PSEUDONYM_KEY", KEY + "\n")
    for value, kinds in ("ip, Email", ("email", "ip")), ("false", ()), ("1", ("email", "phone", "iban", "ssn", "ip")):
        monkeypatch.setenv("HOOKSPAN_PERSONAL", value)
        policy = policy_from_environment()
        assert (policy.personal, policy.pseudonym_key, KEY in repr(policy)) == (kinds, KEY, False)
    monkeypatch.setenv("HOOKSPAN_PERSONAL", "emails")
    with pytest.raises(ValueError, match="HOOKSPAN_PERSONAL has 'emails'"):
        policy_from_environment()


@pytest.mark.parametrize(
    "wrong", [{"personal": "email"}, {"personal": ["name"]}, {"pseudonym_key": " "}, {"pseudonym_key": KEY.encode()}]
)
def test_a_wrong_setting_is_named(wrong):
    with pytest.raises((TypeError, ValueError), match=next(iter(wrong))) as raised:
        Policy(**wrong)
    assert KEY not in str(raised.value)


def test_ordinary_output_loads_no_library():
    code = """
import sys
from hookspan import Policy
Policy(personal=True).filter({"prompt": "ab12cde 2024-01-15 10:30:00 +0100, 1735467890123 ms, ann@example.com"})
assert not {"stdnum", "phonenumbers"} & {*sys.modules}
"""
    subprocess.run([sys.executable, "-c", code], check=True)
