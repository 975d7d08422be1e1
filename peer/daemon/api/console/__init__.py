"""The console: one page that needs no other file, and holds only what `GET /v1/status` may show.

Whatever changes the peer or gives the model away, its script asks of the API, with the token.
"""

import base64
import hashlib
from functools import cache
from html import escape
from pathlib import Path
from string import Template

import msgspec

from peer.daemon.api import page
from peer.daemon.parts import PeerParts
from peer.daemon.sites import list_sites


@cache
def _files() -> tuple[Template, str, str]:
    html, style, *scripts = (
        Path(__file__).with_name(name).read_text("utf-8")
        for name in ("console.html", "console.css", "charts.js", "console.js")
    )
    return Template(html), style, "".join(scripts)


@cache
def headers() -> dict[str, str]:
    digest = base64.b64encode(hashlib.sha256(_files()[2].encode()).digest()).decode()
    policy = (
        f"default-src 'none'; script-src 'sha256-{digest}'; style-src 'unsafe-inline'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    )
    return {"Content-Security-Policy": policy, "Cache-Control": "no-store"}


async def render(peer: PeerParts) -> str:
    (template, style, script), schema = _files(), peer.cluster.schema
    quality, status = await peer.quality.report(), peer.status()
    data = {
        "classes": schema.classes,
        "target": schema.label if schema.target else None,
        "columns": schema.columns,
        "quality": quality,
        "sites": list_sites(peer.node),
        "events": peer.events.listing(),
        **peer.versions.listing(),
    }
    return template.substitute(
        name=escape(status["name"] or status["id"]),
        status=page.render(status, peer.members(), schema),
        data=msgspec.json.encode(data).decode().replace("<", r"\u003c"),
        style=style,
        script=script,
    )
