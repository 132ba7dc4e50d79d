"""Keeps the credentials in URLs out of messages. Any layer may import this module."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote, unquote

_MASK = "***"
# fsspec chains URLs with "::".
_CHAIN = re.compile(r"::(?=[A-Za-z][\w+.-]*://)")
_URL_IN_TEXT = re.compile(r"(?<![\w+.-])[\w+.-]+://\S*[^\s'\".,:;)\]>]")
# A password may contain "/", "?" and "@", so it extends to the last "@".
_USER_INFO = re.compile(r"[^/:]*:.*(?=@)|[^/?]*(?=@)", re.DOTALL)
# Without "=", a "?" outside HTTP is a glob character.
_QUERY = re.compile(r"[?#]([^/=?#]*=.*)", re.DOTALL)
_HTTP_QUERY = re.compile(r"[?#](.+)", re.DOTALL)
_ADDRESS_WITHOUT_SCHEME = re.compile(r"[^/:]+:(?!//).*@[\w.-]+:\d+")
_PASSWORD_DELIMITERS = re.compile(r"[/?#@:]")
_MIN_SECRET_LENGTH = 4


def redact_url(url: object) -> str:
    """Return one path or URL, chained or not, with its user information and query masked."""
    return "::".join(_split_credentials(url_part)[0] for url_part in _CHAIN.split(str(url)))


def redact_text(text: str, *urls: object) -> str:
    """Mask the credentials of every URL in an error message.

    Libraries also quote parts of a URL without its scheme. The passwords and tokens of `urls`
    are therefore masked wherever they occur.
    """
    text = redact_known_urls(text, *urls)
    for secret in sorted(set(_find_secrets(urls)), key=len, reverse=True):
        text = re.sub(rf"(?<![A-Za-z0-9]){re.escape(secret)}(?![A-Za-z0-9])", _MASK, text)
    return _URL_IN_TEXT.sub(lambda match: redact_url(match[0]), text)


def redact_known_urls(text: str, *urls: object) -> str:
    """Mask the credentials of `urls` only, in text that may also hold labels and other data."""
    for user_info, query in _find_credentials(urls):
        for secret, template in ((user_info, "{}@"), (query, "?{}"), (query, "#{}")):
            for spelling in _list_spellings(secret):
                text = text.replace(template.format(spelling), template.format(_MASK))
    return text


@contextmanager
def redact_errors(*urls: object) -> Iterator[None]:
    """Apply `redact_text` to an exception that leaves the block, and to its causes."""
    try:
        yield
    except BaseException as error:
        if (redacted_value := _redact_error(error, urls, {})) is error:
            raise
        raise redacted_value from None


def _redact_error(
    error: BaseException, urls: tuple[object, ...], visited: dict[int, BaseException]
) -> BaseException:
    """Redact in place where that is possible, so that the exception keeps its class."""

    def redact_value(value: object) -> Any:
        if isinstance(value, BaseException):
            return _redact_error(value, urls, visited)
        if isinstance(value, str) and (redacted_value := redact_text(value, *urls)) != value:
            return redacted_value
        return value

    if id(error) in visited:
        return visited[id(error)]
    visited[id(error)] = error
    error.args = tuple(map(redact_value, error.args))
    for name in ("__cause__", "__context__", "strerror", "filename", "filename2"):
        value = getattr(error, name, None)
        if (replacement := redact_value(value)) is not value:
            setattr(error, name, replacement)
    if hasattr(error, "__notes__"):
        error.__notes__ = list(map(redact_value, error.__notes__))
    # A custom __str__, such as aiohttp's, may not read `args`.
    if (message := redact_text(str(error), *urls)) != str(error):
        substitute = RuntimeError(f"{type(error).__name__}: {message}")
        visited[id(error)] = substitute.with_traceback(error.__traceback__)
    return visited[id(error)]


def _split_credentials(url_part: str) -> tuple[str, str, str]:
    """Return the masked URL, its user information and its query."""
    scheme, separator, remainder = url_part.partition("://")
    if not separator:
        return url_part, "", ""
    query_pattern = _HTTP_QUERY if scheme.lower().endswith(("http", "https")) else _QUERY
    user_info = match[0] if (match := _USER_INFO.match(remainder)) else ""
    if re.match(r"[^/?@]*:\d+/", user_info) and query_pattern.search(user_info):
        user_info = ""  # host:port/path?email=a@b
    remainder, query = remainder.removeprefix(user_info), ""
    if match := query_pattern.search(remainder):
        remainder, query = remainder[: match.start(1)] + _MASK, match[1]
    return f"{scheme}://{_MASK if user_info else ''}{remainder}", user_info, query


def _find_credentials(urls: tuple[object, ...]) -> Iterator[tuple[str, str]]:
    for url in urls:
        for url_part in _CHAIN.split(url) if isinstance(url, str) else ():
            is_address = _ADDRESS_WITHOUT_SCHEME.fullmatch(url_part)
            yield _split_credentials(f"tcp://{url_part}" if is_address else url_part)[1:]


def _find_secrets(urls: tuple[object, ...]) -> Iterator[str]:
    for user_info, query in _find_credentials(urls):
        password = user_info.split(":", 1)[-1]
        # A URL parser splits a password at an unescaped delimiter, and reports one part.
        values = [password, *_PASSWORD_DELIMITERS.split(password)]
        values += [parameter.split("=", 1)[-1] for parameter in query.split("&")]
        for value in values:
            if len(value) >= _MIN_SECRET_LENGTH:
                yield from _list_spellings(value)


def _list_spellings(secret: str) -> list[str]:
    quoted_secret = quote(secret, safe=":=&%", errors="replace")
    return [secret, unquote(secret), quoted_secret, repr(secret)[1:-1]] if secret else []
