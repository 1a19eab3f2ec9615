"""OTLP over HTTP, with protobuf bodies."""

from __future__ import annotations

import gzip
import json
import ssl
import time
import zlib
from contextlib import suppress
from email.utils import parsedate_to_datetime
from urllib.parse import urljoin

import requests
from google.protobuf.message import DecodeError
from google.rpc.status_pb2 import Status

from ... import __version__
from ..destination import origin_of
from ..reply import Reply
from .base import Client, reply_to_success

# OTLP names 429, 502, 503 and 504. Proxies and backends also answer 408 and 500 for trouble that passes.
_PASSING = (408, 429, 500, 502, 503, 504)
_TOO_LARGE = 413
_BAD_DATA = (400, 422)
_MOST_REDIRECTS = 5
_ADVICE = {
    401: "check its key",
    403: "check its key",
    404: "if its path is not the standard one, give the whole URL in OTEL_EXPORTER_OTLP_TRACES_ENDPOINT",
}


class HttpClient(Client):
    """Sends one signal's requests to an endpoint over an HTTP session."""

    DEFAULT_URL = "http://localhost:4318/v1/{}"

    def _connect(self) -> None:
        make_session = self._make_credentials or requests.Session
        session = make_session()
        if not isinstance(session, requests.Session):
            raise ValueError(
                f"The OTLP credential provider must give a requests.Session, not {type(session).__name__}."
            )
        session.headers.update({"user-agent": f"hookspan/{__version__}", **self._headers})
        session.headers["content-type"] = "application/x-protobuf"
        if self._compression:
            session.headers["content-encoding"] = self._compression
        if self._uses_tls and self._certificate and self._key:
            session.cert = (self._certificate, self._key)
        elif self._uses_tls and self._certificate:
            session.cert = self._certificate
        if "authorization" in self._headers and not session.auth:  # Else a login in ~/.netrc would replace it.
            session.auth = lambda request: request
        self._session = session

    def _send(self, body: bytes) -> Reply:
        if self._compression == "gzip":
            body = gzip.compress(body, compresslevel=1)
        elif self._compression == "deflate":
            body = zlib.compress(body, level=1)
        try:
            response = self._post(body)
        except requests.Timeout:
            return Reply("later", "no answer in time; see OTEL_EXPORTER_OTLP_TIMEOUT")
        except (requests.exceptions.InvalidHeader, UnicodeError):  # Their text would show the header.
            return Reply("refused", "a header has a character that HTTP does not allow")
        except OSError as error:
            return Reply("later", _why_not_connected(error))
        if 200 <= response.status_code < 300:
            return _read_success(response)
        return _read_failure(response)

    def _post(self, body: bytes) -> requests.Response:
        """Follows redirects itself, since `requests` would take our headers to any host, or drop the body."""
        url = self._url
        for _ in range(1 + _MOST_REDIRECTS):
            response = self._session.post(
                url, body, timeout=self._timeout, verify=self._authority, allow_redirects=False
            )
            if not response.is_redirect:
                break
            moved_to = urljoin(url, response.headers["location"])
            loses_tls = url.startswith("https:") and not moved_to.startswith("https:")
            if loses_tls or origin_of(moved_to) != origin_of(url):
                break
            url = moved_to
        return response


def _why_not_connected(error: BaseException) -> str:
    """The system's own words. The errors that `requests` wraps them in quote the URL, which may hold a key."""
    while inner := error.__cause__ or error.__context__:
        error = inner
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted: {error.verify_message}; see OTEL_EXPORTER_OTLP_CERTIFICATE"
    return f"no connection: {getattr(error, 'strerror', None) or type(error).__name__}"


def _read_success(response: requests.Response) -> Reply:
    """OTLP asks for an answer in protobuf, but some backends give JSON or a plain "OK"."""
    if "protobuf" in _content_type(response):
        with suppress(DecodeError):
            return reply_to_success(response.content)
    if _is_web_page(response):
        # A login page or a web app's catch-all route answers 200 to anything.
        return Reply("refused", f"HTTP {response.status_code} with a web page, so it is no OTLP endpoint")
    with suppress(ValueError, TypeError, AttributeError):
        return _read_json_success(_text(response))
    with suppress(DecodeError):
        return reply_to_success(response.content)
    if _text(response).lower() == "ok":
        return Reply("taken")
    # By OTLP the status decides. But a proxy may have answered in the backend's place, so the user is told.
    return Reply("taken", f"its answer is not OTLP: {_text(response)}")


def _read_json_success(text: str) -> Reply:
    """Protobuf's JSON may spell a name in either of two ways, and has its numbers in quotes."""
    answer = json.loads(
        text, object_hook=lambda fields: {name.replace("_", "").lower(): value for name, value in fields.items()}
    )
    if not isinstance(answer, dict):
        return Reply("taken")
    if answer.get("error"):  # OTLP has no such field, but some gateways report a failure so.
        return Reply("refused", f"HTTP success with an error; it said: {text}")
    partly = answer.get("partialsuccess") or {}
    rejected = int(partly.get("rejectedspans") or partly.get("rejecteddatapoints") or 0)
    return Reply("taken", str(partly.get("errormessage") or ""), rejected=max(0, rejected))


def _read_failure(response: requests.Response) -> Reply:
    status = response.status_code
    cause = f"HTTP {status}"
    if status in _ADVICE:
        cause += f"; {_ADVICE[status]}"
    if response.is_redirect:
        cause += f"; its redirect to {origin_of(urljoin(response.url, response.headers['location']))} is not followed"
    elif message := _message_in(response):
        cause += f"; it said: {message}"

    if status in _PASSING:
        return Reply("later", cause, retry_after=_seconds_until(response.headers.get("retry-after", "")))
    if status == _TOO_LARGE:
        return Reply("too large", cause)
    return Reply("refused", cause, blames_data=status in _BAD_DATA)


def _message_in(response: requests.Response) -> str:
    """What the backend says of a failure. OTLP asks for a `Status`, and any other short text will do."""
    if "protobuf" in _content_type(response):
        with suppress(DecodeError):
            return str(Status.FromString(response.content).message)
    if _is_web_page(response):
        return ""
    return _text(response)


def _is_web_page(response: requests.Response) -> bool:
    """The content type alone does not tell, since web frameworks call any text HTML."""
    text = _text(response)
    return text.startswith("<") or ("html" in _content_type(response) and "</" in text)


def _content_type(response: requests.Response) -> str:
    return response.headers.get("content-type", "").lower()


def _text(response: requests.Response) -> str:
    return response.content.decode("utf-8-sig", errors="replace").strip()


def _seconds_until(retry_after: str) -> float | None:
    """The header holds a number of seconds or a date."""
    with suppress(ValueError):
        return max(0, float(retry_after))
    with suppress(ValueError, TypeError):
        return max(0, parsedate_to_datetime(retry_after).timestamp() - time.time())
    return None
