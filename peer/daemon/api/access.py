"""Who may call which route."""

import base64
import hmac
import ipaddress
from collections.abc import Callable, Iterable
from enum import Enum
from functools import lru_cache
from urllib.parse import urlsplit

from aiohttp import hdrs, web
from multidict import istr

from peer.daemon.listener import Refusal


class Need(Enum):
    PROBE = 0
    PREDICT = 1
    METRICS = 2
    READ = 3
    PAGE = 4
    LEARN = 5  # any change of state
    MODEL = 6  # the model itself, and whatever gives it away, such as explanations


# A proxy makes every client look local, and need not say that it is there. So being local earns only these.
_OPEN_LOCALLY = (Need.PREDICT, Need.METRICS, Need.READ, Need.PAGE)
# An `istr` is looked up faster, and these are on every request.
_FORWARDING = tuple(
    map(istr, ("Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto", "X-Real-IP", "Via"))
)
_FETCH_SITE = istr("Sec-Fetch-Site")


@lru_cache(maxsize=16)
def _is_loopback_name(host_header: str) -> bool:
    """True only for names that no one else's DNS server can answer for."""
    try:
        name = urlsplit(f"//{host_header}").hostname
        return name == "localhost" or ipaddress.ip_address(name or "").is_loopback
    except ValueError:
        return False


class Access:
    def __init__(
        self, tokens: Callable[[], Iterable[str]], bound_host: str, open_predict: bool, open_metrics: bool
    ) -> None:
        self._tokens = tokens
        self._loopback = ipaddress.ip_address(bound_host).is_loopback
        self._open = [Need.PREDICT] * open_predict + [Need.METRICS] * open_metrics

    def check(self, request: web.BaseRequest, need: Need) -> None:
        if need is Need.PROBE:
            return
        headers = request.headers
        host = headers.get(hdrs.HOST, "localhost")
        origin = headers.get(hdrs.ORIGIN)
        # Browsers send Origin with every POST. A page whose name was rebound to this address sends
        # its own name as both Origin and Host, so their being equal is not enough.
        if origin is not None and not (origin.partition("://")[2] == host and _is_loopback_name(host)):
            raise Refusal(403, "requests from web pages on other origins are refused")
        if headers.get(_FETCH_SITE) in ("cross-site", "same-site") and need is not Need.PAGE:
            raise Refusal(403, "requests from web pages on other origins are refused")
        local = self._loopback and not any(map(headers.__contains__, _FORWARDING))
        if local:
            if need in _OPEN_LOCALLY and _is_loopback_name(host):
                return
        elif need in self._open:
            return
        if self._has_token(headers.get("Authorization", ""), need):
            return
        if local and need in _OPEN_LOCALLY:
            raise Refusal(403, "call this peer as localhost or by its address, or send its token")
        challenge = 'Basic realm="any name; the password is the API token"' if need is Need.PAGE else "Bearer"
        raise Refusal(
            401,
            "this needs the header 'Authorization: Bearer TOKEN', with the token in STATE/api.token",
            {"WWW-Authenticate": challenge},
        )

    def _has_token(self, authorization: str, need: Need) -> bool:
        scheme, _, credential = authorization.encode(errors="replace").partition(b" ")
        # Browsers resend Basic credentials unasked, so those open the status page and nothing else.
        if need is Need.PAGE and scheme.lower() == b"basic":
            try:
                credential = base64.b64decode(credential).partition(b":")[2]
            except ValueError:
                return False
        elif scheme.lower() != b"bearer":
            return False
        return any(hmac.compare_digest(credential.strip(), token.encode()) for token in self._tokens())
