"""A backend that fails on cue, against the one sender: first its rules, and then each way in."""

import datetime
import gzip
import itertools
import socket
import ssl
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import grpc
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader

from agents.support import TURN, configure, flush, received
from collector import Collector
from history.logs import bill, imported, prompt, reply, write
from hookspan.export import delivery
from hookspan.export.delivery import Retries, deliver
from hookspan.export.destination import Destination
from hookspan.export.metrics import Exporter
from hookspan.export.otlp import client_for
from hookspan.export.reply import Reply
from hookspan.testing._server import Response
from support import cli
from warm import run_warm

PROTOBUF = "application/x-protobuf"
PAGE = Response([b"\n<!DOCTYPE html><html>Sign in</html>"], content_type="text/html")


def rejecting(count, message="too old"):
    answer = ExportTraceServiceResponse(partial_success={"rejected_spans": count, "error_message": message})
    return Response([answer.SerializeToString()], content_type=PROTOBUF)


def in_turn(*answers):
    """These answers, and then 200."""
    left = list(answers)
    return lambda request: left.pop(0) if left else 200


def client(url, signal="traces", headers=None, **variables):
    env = {f"OTEL_EXPORTER_OTLP_{name}": value for name, value in variables.items()}
    return client_for(Destination(url, headers, env=env), signal)


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(delivery, "FIRST_PAUSE", 0.001)


class TestRules:
    @pytest.fixture
    def pauses(self, monkeypatch):
        """The pauses that `play` has made. They are all that moves the clock."""
        pauses = []
        monkeypatch.setattr(delivery, "FIRST_PAUSE", 0.25)
        monkeypatch.setattr(delivery, "time", type("Clock", (), {"monotonic": lambda: sum(pauses)}))
        return pauses

    def play(self, pauses, *replies, **limits):
        left = itertools.chain(replies, itertools.repeat(replies[-1]))
        retries = Retries(wait=lambda seconds, reply: pauses.append(seconds), **limits)
        ((_, last),) = deliver("ab", lambda batch: next(left), retries)
        return last.verdict

    def test_pauses_grow_until_the_time_is_up(self, pauses):
        assert self.play(pauses, Reply("later"), seconds=60) == "later"
        assert sum(pauses) == pytest.approx(60)
        assert pauses[:5] == pytest.approx([0.25, 0.5, 1, 2, 4], rel=0.25)
        assert max(pauses) <= 5

    def test_the_time_that_the_backend_asks_for_is_never_cut_short(self, pauses):
        asks = Reply("later", retry_after=70)
        assert (self.play(pauses, asks, Reply("taken")), pauses) == ("later", [])
        assert (self.play(pauses, asks, Reply("taken"), seconds_if_asked=300), pauses) == ("taken", [70])

    @pytest.mark.parametrize("first", [Reply("refused"), Reply("taken", rejected=1)])
    def test_a_refusal_and_a_partial_success_are_final(self, pauses, first):
        assert (self.play(pauses, first, Reply("later")), pauses) == (first.verdict, [])

    def test_a_span_that_is_too_large_costs_only_itself(self):
        parts = deliver("abXde", lambda batch: Reply("too large" if "X" in batch else "taken"), Retries())
        assert [(part, reply.verdict) for part, reply in parts] == [
            ("ab", "taken"),
            ("X", "too large"),
            ("de", "taken"),
        ]


@pytest.mark.parametrize(
    ("answer", "verdict", "rejected", "cause"),
    [
        (Response(status=204), "taken", 0, ""),
        (Response([b"OK"], content_type="text/html"), "taken", 0, ""),
        (Response([b'{"id": 7}']), "taken", 0, ""),
        (Response([b"[]"]), "taken", 0, ""),
        (rejecting(2), "taken", 2, "rejected them (too old)"),
        (rejecting(2, ""), "taken", 2, "no reason"),
        (rejecting(2, "x" * 56), "taken", 2, "xxx"),  # Its first bytes are a new line and "<".
        (Response([b'{"partialSuccess": {"rejectedSpans": "3", "errorMessage": "no"}}']), "taken", 3, "(no)"),
        (Response([b'{"partial_success": {"rejected_data_points": 4}}']), "taken", 4, "rejected"),
        (Response([b'{"error": null}']), "taken", 0, ""),
        (Response([b'{"error": "bad key sesame-12345"}']), "refused", 0, "bad key [REDACTED]"),
        (Response([b'{"error": {"message": "no quota"}}']), "refused", 0, "no quota"),
        (PAGE, "refused", 0, "web page"),
        (Response([b"\xef\xbb\xbf<html>"], content_type=PROTOBUF), "refused", 0, "web page"),
        (Response([Status(message="bad id").SerializeToString()], 400, PROTOBUF), "refused", 0, "400; it said: bad id"),
        (Response([b"bad key\x1b\nsesame-12345"], 401), "refused", 0, "check its key; it said: bad key [REDACTED])"),
        (Response([b"x" * 100_000], 400), "refused", 0, "xxx"),
        (Response(PAGE.chunks, 502, "text/html"), "later", 0, "(HTTP 502)"),
        (Response([b"cut"], headers={"content-length": "99"}), "later", 0, "no connection"),
        (Response(status=413), "too large", 0, "413"),
        (Response(status=307, headers={"location": "/v1/traces"}), "refused", 0, "is not followed"),
    ],
)
def test_an_answer_is_read_for_what_it_says(collector, answer, verdict, rejected, cause):
    collector.answer = lambda request: answer
    got = client(collector.url, headers={"authorization": "Bearer sesame-12345"}).send(b"")
    assert (got.verdict, got.rejected, bool(got.cause)) == (verdict, rejected, bool(cause))
    assert cause in got.cause
    assert len(got.cause) < 400


@pytest.mark.logs
def test_a_backends_warning_is_passed_on_once_and_loses_nothing(collector, caplog):
    collector.answer = in_turn(rejecting(0, "old field"), rejecting(0, "another"))
    sender = client(collector.url)
    assert [sender.send(b""), sender.send(b"")] == [Reply("taken")] * 2
    assert [message.rpartition(": ")[2] for message in caplog.messages] == ["old field"]


@pytest.mark.parametrize(
    ("header", "seconds"), [("7", 7), ("1.5", 1.5), ("-1", 0), ("Wed, 21 Oct 2015 07:28:00 GMT", 0), ("soon", None)]
)
def test_retry_after(collector, header, seconds):
    collector.answer = lambda request: Response(status=429, headers={"retry-after": header})
    assert client(collector.url).send(b"").retry_after == seconds


def test_redirects_are_followed_on_the_same_host_only(collector):
    with closing(Collector()) as other:
        hops = [Response(status=308, headers={"location": to}) for to in (other.url, "/a", "/b")]
        collector.answer = in_turn(*hops)
        assert [client(collector.url).send(b"body").verdict for _ in range(2)] == ["refused", "taken"]
        assert ([(each.path, each.body) for each in collector.requests], other.requests) == ([("/b", b"body")], [])


class TestVariables:
    @pytest.mark.parametrize(("text", "seconds"), [("", 10), ("0", None), ("2.5", 2.5), ("30000", 30)])
    def test_timeout(self, collector, text, seconds):
        assert Destination(env={"OTEL_EXPORTER_OTLP_TIMEOUT": text}).timeout("traces") == seconds
        assert client(collector.url, TIMEOUT=text).send(b"").verdict == "taken"

    @pytest.mark.logs
    @pytest.mark.parametrize(
        ("name", "text"), [*(("TIMEOUT", each) for each in ("10s", "-1", "nan", "1e99")), ("COMPRESSION", "zstd")]
    )
    def test_a_bad_value_is_named_and_ignored(self, collector, caplog, monkeypatch, name, text):
        monkeypatch.setenv(f"OTEL_EXPORTER_OTLP_{name}", text)
        sender = client_for(Destination(collector.url), "metrics")
        Exporter(sender)
        assert sender.send(b"").verdict == "taken"
        (warning,) = caplog.messages
        assert name in warning

    @pytest.mark.parametrize(
        ("name", "unpack"), [("GZIP", gzip.decompress), (" Deflate", zlib.decompress), ("None", bytes)]
    )
    def test_compression_in_any_case(self, collector, name, unpack):
        client(collector.url, COMPRESSION=name).send(b"body")
        (request,) = collector.requests
        assert (unpack(request.body), request.headers.get("content-encoding", "none")) == (
            b"body",
            name.strip().lower(),
        )

    def test_a_credential_provider_serves_the_endpoint_of_the_variables_only(self, collector, tmp_path, monkeypatch):
        (tmp_path / "vault.py").write_text(
            "import requests\ndef session():\n    s = requests.Session()\n    s.headers['key'] = 'K'\n    return s"
        )
        (package := tmp_path / "vault-1.dist-info").mkdir()
        (package / "METADATA").write_text("Name: vault\nVersion: 1")
        (package / "entry_points.txt").write_text("[opentelemetry_otlp_credential_provider]\nvault = vault:session")
        monkeypatch.syspath_prepend(tmp_path)
        variable = "OTEL_PYTHON_EXPORTER_OTLP_HTTP_CREDENTIAL_PROVIDER"
        env = {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url, variable: "vault"}
        with closing(Collector()) as other:
            for endpoint in None, other.url:
                client_for(Destination(endpoint, env=env), "traces").send(b"")
            assert [each.headers.get("key") for each in collector.requests + other.requests] == ["K", None]
        with pytest.raises(ValueError, match=f"{variable} names 'absent'"):
            client_for(Destination(env=env | {variable: "absent"}), "traces")


class TestTls:
    @pytest.fixture
    def server(self, tmp_path):
        """Gives its URL and its certificate. It hangs up on its first connection, in the handshake."""
        key = ec.generate_private_key(ec.SECP256R1())
        name = x509.Name.from_rfc4514_string("CN=test")
        now = datetime.datetime.now(datetime.timezone.utc)
        day = datetime.timedelta(days=1)
        builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        builder = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), critical=False)
        pem = serialization.Encoding.PEM
        secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        (path := tmp_path / "ca.pem").write_bytes(builder.sign(key, hashes.SHA256()).public_bytes(pem) + secret)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(path)

        def serve():
            with listener.accept()[0] as first:
                first.recv(65536)
            with suppress(ssl.SSLError), context.wrap_socket(listener.accept()[0], server_side=True) as second:
                second.recv(65536)
                second.sendall(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n")

        with socket.create_server(("127.0.0.1", 0)) as listener:
            threading.Thread(target=serve, daemon=True).start()
            yield f"https://localhost:{listener.getsockname()[1]}", str(path)

    def test_a_handshake_that_is_cut_is_tried_again(self, server):
        sender = client(server[0], CERTIFICATE=server[1])
        first = sender.send(b"")
        assert (first.verdict, "trusted" in first.cause, sender.send(b"").verdict) == ("later", False, "taken")

    def test_a_certificate_that_is_not_trusted_is_named(self, server):
        sender = client(server[0])
        sender.send(b"")
        assert "its certificate is not trusted: self" in sender.send(b"").cause

    @pytest.mark.parametrize("protocol", ["http/protobuf", "grpc"])
    @pytest.mark.parametrize("name", ["CERTIFICATE", "CLIENT_KEY", "CLIENT_CERTIFICATE"])
    def test_a_missing_file_is_named(self, collector, tmp_path, protocol, name):
        url = collector.url.replace("http", "https")
        got = client(url, PROTOCOL=protocol, **{name: str(tmp_path / "gone.pem")}).send(b"")
        assert f"OTEL_EXPORTER_OTLP_{name} names {tmp_path / 'gone.pem'}" in got.cause


def retry_info(in_status):
    info = RetryInfo(retry_delay={"seconds": 2, "nanos": 500_000_000})
    if not in_status:
        return [("google.rpc.retryinfo-bin", info.SerializeToString())]
    status = Status()
    status.details.add().Pack(Status())
    status.details.add().Pack(info)
    return [("grpc-status-details-bin", status.SerializeToString())]


@pytest.mark.parametrize(
    ("code", "details", "trailers", "verdict", "seconds"),
    [
        ("DATA_LOSS", "disk", [], "later", None),
        ("UNAVAILABLE", "busy", retry_info(in_status=True), "later", 2.5),
        ("RESOURCE_EXHAUSTED", "quota", retry_info(in_status=False), "later", 2.5),
        ("UNAVAILABLE", "busy", [("google.rpc.retryinfo-bin", b"\xff")], "later", None),
        ("RESOURCE_EXHAUSTED", "message larger than max (5 vs. 4)", [], "too large", None),
        ("INVALID_ARGUMENT", "bad id", [], "refused", None),
    ],
)
def test_grpc_failures(code, details, trailers, verdict, seconds):
    def export(request, context):
        context.set_trailing_metadata(trailers)
        context.abort(grpc.StatusCode[code], details)

    methods = {"Export": grpc.unary_unary_rpc_method_handler(export)}
    service = grpc.method_handlers_generic_handler("opentelemetry.proto.collector.trace.v1.TraceService", methods)
    server = grpc.server(ThreadPoolExecutor(1), [service])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    got = client(f"http://127.0.0.1:{port}", PROTOCOL="GRPC").send(b"")
    server.stop(0)
    assert (got.verdict, got.retry_after, f"gRPC {code}: {details}" in got.cause) == (verdict, seconds, True)


class TestMetrics:
    def export(self, collector):
        reader = InMemoryMetricReader()
        meter = MeterProvider([reader], shutdown_on_exit=False).get_meter("app")
        for name in "abc":
            meter.create_counter(name).add(1)
        return Exporter(client(collector.url, "metrics")).export(reader.get_metrics_data()).name

    def test_they_are_tried_again_and_split(self, collector):
        collector.answer = in_turn(503, 413)
        assert self.export(collector) == "SUCCESS"
        assert ([metric.name for metric in collector.metrics], len(collector.requests)) == (["a", "b", "c"], 2)

    @pytest.mark.logs
    def test_rejected_points_are_said(self, collector, caplog):
        collector.answer = in_turn(rejecting(1))
        assert (self.export(collector), "too old" in caplog.text) == ("FAILURE", True)


class TestWaysIn:
    @pytest.mark.parametrize(("answer", "said"), [(rejecting(1), "dropped 1 spans"), (PAGE, "dropped 2 spans")])
    def test_a_client_warns_and_its_flush_is_false(self, collector, answer, said):
        collector.answer = lambda request: answer
        code = f"""
            import hookspan
            telemetry = hookspan.configure(endpoint="{collector.url}", metrics=False)
            for name in "ab":
                telemetry.tracer_provider.get_tracer("app").start_span(name).end()
            print(telemetry.flush())
        """
        done = run_warm(code)
        assert (done.stdout, said in done.stderr) == ("False\n", True)

    def test_a_client_logs_each_cause_of_a_loss_and_the_total(self, collector):
        collector.answer = in_turn(rejecting(1), 401, 401)
        code = f"""
            import hookspan
            telemetry = hookspan.configure(endpoint="{collector.url}", metrics=False)
            for name in "abc":
                telemetry.tracer_provider.get_tracer("app").start_span(name).end()
                telemetry.flush()
            telemetry.shutdown()
        """
        said = run_warm(code).stderr
        assert [said.count(words) for words in ("too old", "HTTP 401", "dropped 3 spans in all")] == [1, 1, 1]

    @pytest.mark.logs
    def test_a_success_that_is_not_otlp_is_warned_of(self, collector, caplog):
        collector.answer = in_turn(Response([b"Please sign in"], content_type="text/plain"))
        assert client(collector.url).send(b"").verdict == "taken"
        assert "its answer is not OTLP: Please sign in" in caplog.text

    def test_a_flush_tries_spans_and_metrics_again(self, collector):
        configure(f'endpoint = "{collector.url}"')
        received(*TURN)
        collector.answer = in_turn(503, 502, 200, 503)
        assert (flush()[0], len(collector.spans), bool(collector.metrics)) == (0, 2, True)

    def test_a_flush_says_what_was_rejected_and_does_not_send_it_again(self, collector):
        configure(f'endpoint = "{collector.url}"')
        received(*TURN)
        collector.answer = in_turn(rejecting(1))
        code, said = flush()
        assert (code, "1 spans were dropped" in said, "too old" in said) == (1, True, True)
        assert (flush()[0], collector.spans) == (0, [])

    def test_a_flush_keeps_what_a_web_page_answered(self, collector):
        configure(f'endpoint = "{collector.url}"')
        received(*TURN)
        collector.answer = in_turn(PAGE, PAGE)
        assert "web page" in cli("doctor").output
        assert [flush()[0], flush()[0], len(collector.spans)] == [1, 0, 2]

    @pytest.fixture
    def logs(self, tmp_path):
        for day in 1, 2:
            name = f"s{day}"
            write(
                tmp_path / "logs" / f"{name}.jsonl",
                prompt(0, day=day, sessionId=name),
                reply(1, 7, day=day, sessionId=name),
            )
        return tmp_path / "logs"

    @pytest.mark.parametrize("answers", [[rejecting(1)], [413, 413]], ids=["partial success", "one span too large"])
    def test_an_import_names_a_session_with_rejected_spans_and_sends_it_again(self, collector, logs, answers):
        collector.answer = in_turn(*answers)
        done = cli("import", logs, "--endpoint", collector.url)
        assert (done.exit_code, "s1.jsonl is not marked as sent. 1 of its 2 spans" in done.output) == (1, True)
        assert bill() == {"s1": 7, "s2": 7}
        collector.requests.clear()
        assert "Imported 1 turn" in imported(logs, "--endpoint", collector.url)
        assert "Nothing is new" in imported(logs, "--endpoint", collector.url)
        assert (len(collector.spans), bill()) == (2, {"s1": 7, "s2": 7})

    def test_an_import_goes_on_after_a_session_that_the_backend_calls_bad(self, collector, logs):
        collector.answer = in_turn(400)
        done = cli("import", logs, "--endpoint", collector.url)
        assert (done.exit_code, "s1.jsonl is not marked as sent. 2 of its 2 spans" in done.output) == (1, True)
        assert (len(collector.spans), bill()) == (2, {"s1": 7, "s2": 7})

    def test_an_import_stops_at_a_web_page_and_outlasts_an_outage(self, collector, logs):
        collector.answer = in_turn(PAGE, *[503] * 5)
        done = cli("import", logs, "--endpoint", collector.url)
        assert (done.exit_code, "web page" in done.output) == (1, True)
        imported(logs, "--endpoint", collector.url)
        assert len(collector.spans) == 4

    def test_an_import_heeds_the_variables(self, collector, logs, monkeypatch):
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", f"{collector.url}/own/path")
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_HEADERS", "key=K")
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip")
        imported(logs, "--send")
        sent = {(each.path, each.headers["key"], each.headers["content-encoding"]) for each in collector.requests}
        assert sent == {("/own/path", "K", "gzip")}
