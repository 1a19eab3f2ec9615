"""Long outputs that agents see every day, chosen for being the most work to scrub. Each fills the default bound."""

import base64
import json
import random

_LENGTH = 24_000


def ordinary_texts():
    """Each text by its name."""
    rng = random.Random(1)

    def digits(count):
        return str(rng.randrange(10 ** (count - 1), 10**count))

    def hexadecimal(count):
        return rng.randbytes(count // 2).hex()

    def encoded(count):
        return base64.b64encode(rng.randbytes(count)).decode()

    def address():
        return ".".join(str(rng.randrange(1, 224)) for _ in range(4))

    def repeated(piece, heading=""):
        return (heading + "".join(piece(number) for number in range(1, 1 + _LENGTH // len(piece(1)))))[:_LENGTH]

    return {
        "seq": repeated(lambda n: f"{n}\n"),
        "seq on one line": repeated(lambda n: f"{n} "),
        "years": repeated(lambda n: f"{rng.randrange(1900, 2100)} "),
        "matrix": repeated(lambda n: " ".join(digits(3) for _ in range(12)) + "\n"),
        "floats": repeated(lambda n: f"{rng.random()}, "),
        "timestamps": repeated(lambda n: f"{1_700_000_000_000 + n * 977}\n"),
        "long ids": repeated(lambda n: f"{digits(16)},"),
        "ten digits": repeated(lambda n: f"{digits(10)}\n"),
        "hex dump": repeated(lambda n: f"{n * 16:08x}: {' '.join(hexadecimal(4) for _ in range(8))}\n"),
        "orders": repeated(lambda n: f"{n},{digits(9)},2025-03-14,{digits(3)}.50\n", "id,order,date,total\n"),
        "customers": repeated(lambda n: f"{n},ann{n}@shop.com,+44 20 7946 {digits(4)}\n", "id,email,phone\n"),
        "phones": repeated(lambda n: f"(415) 555-{digits(4)}\n"),
        "table": repeated(lambda n: f"| {n} | k{n} | {digits(6)} |\n", "| id | key | code |\n|---|---|---|\n"),
        "access log": repeated(lambda n: f'{address()} - - [14/Mar/2025:10:42:07] "GET /auth/token" 200 {n}\n'),
        "addresses": repeated(lambda n: f"{address()}\n"),
        "auth log": repeated(lambda n: f"sshd[{n}]: Failed password for root from {address()} port {digits(5)}\n"),
        "logfmt": repeated(lambda n: f"msg=auth session={digits(6)} key=user:{n} tokens={digits(3)}\n"),
        "JSON lines": repeated(lambda n: json.dumps({"msg": "token refreshed", "trace_id": hexadecimal(32)}) + "\n"),
        "tags": repeated(lambda n: f'{{"key":"k{n}","value":{n}}},'),
        "lexer": repeated(lambda n: f"Token(NAME, 'x{n}')\n"),
        "minified": repeated(lambda n: f'{{key:"get{n}",value:function(e){{return e.key||t.token(e,{n})}}}},'),
        "lock file": repeated(lambda n: f'"p{n}": {{"version": "1.2.{n}", "integrity": "sha512-{encoded(64)}"}},\n'),
        "go.sum": repeated(lambda n: f"golang.org/x/oauth2 v0.{n}.0/go.mod h1:{encoded(32)}\n"),
        "commits": repeated(lambda n: f"{hexadecimal(40)}\n"),
        "tests": repeated(lambda n: f"PASS auth/token{n}.test.js\n"),
        "translations": repeated(lambda n: f'"auth.password.hint{n}": "Enter your password",\n'),
        "variables": repeated(lambda n: f"APP{n}_TOKEN={hexadecimal(24)}\n"),
    }
