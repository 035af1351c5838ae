"""What keeps other web sites from the page. It has no login: whoever can reach its port sees every tenant's data."""

import re
from collections.abc import Collection

from aiohttp import hdrs, web
from aiohttp.typedefs import Handler

LOOPBACK_NAMES = frozenset({"localhost", "127.0.0.1", "[::1]"})

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def guard(app: web.Application, other_hosts: Collection[str]) -> None:
    allowed = LOOPBACK_NAMES | {host.lower() for host in other_hosts}

    @web.middleware
    async def check_host(request: web.Request, handler: Handler) -> web.StreamResponse:
        # A site can point its own name at 127.0.0.1 (DNS rebinding), but it cannot change the name in this header.
        # Any port will do, since port-forward picks its own.
        host = re.sub(r":\d+$", "", request.headers.get(hdrs.HOST, "").lower())
        if host not in allowed:
            raise web.HTTPForbidden(
                text=f"The dashboard is not served under the name {host!a}. Use localhost, or see --page-names.\n"
            )
        return await handler(request)

    async def add_headers(_request: web.Request, response: web.StreamResponse) -> None:
        response.headers.update(HEADERS)

    app.middlewares.append(check_host)
    app.on_response_prepare.append(add_headers)
