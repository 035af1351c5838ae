"""The page's files and its two questions: /api/view and /api/why."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files

import orjson
from aiohttp import web

from readygate.explain import NotFoundError, why
from readygate_dashboard.fleet import fleet_of
from readygate_dashboard.sharing import Busy, SharedAnswers
from readygate_dashboard.view import Snapshot, freshness_of, view_of

# Not from the system's table of types: a browser refuses a module that comes as anything else.
CONTENT_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
KINDS = ("pod", "node", "podgroup")


class Page:
    def __init__(self, snapshot: Callable[[], Awaitable[Snapshot]], rack_label: str = "") -> None:
        self._take_snapshot = snapshot
        self._rack_label = rack_label
        self._snapshots: SharedAnswers[Snapshot] = SharedAnswers()
        self._answers: SharedAnswers[orjson.Fragment] = SharedAnswers()
        # Off the event loop, so that the bus is read and the probes are answered meanwhile.
        self._worker = ThreadPoolExecutor(1)
        self._files = {file.name: file.read_bytes() for file in (files(__package__) / "static").iterdir()}

    def add_to(self, app: web.Application) -> None:
        routes = {"/": self._file, "/static/{name}": self._file, "/api/view": self._view, "/api/why": self._why}
        app.add_routes(web.get(path, handler) for path, handler in routes.items())

    async def _file(self, request: web.Request) -> web.Response:
        name = request.match_info.get("name", "index.html")
        if name not in self._files:
            raise web.HTTPNotFound
        return web.Response(body=self._files[name], content_type=CONTENT_TYPES[name.split(".")[-1]], charset="utf-8")

    async def _view(self, request: web.Request) -> web.Response:
        label = request.query.get("rack") or self._rack_label

        def draw(snapshot: Snapshot) -> object:
            world = snapshot.world
            return fleet_of(world.nodes.values(), world.pods.values(), world.rules.values(), label, snapshot.now)

        view, fleet = await asyncio.gather(self._shared("view", view_of), self._shared(("fleet", label), draw))
        return _json({"view": view, "fleet": fleet})

    async def _why(self, request: web.Request) -> web.Response:
        kind, _, key = request.query.get("subject", "").partition("/")
        kind = kind.lower()
        if kind not in KINDS or not key:
            raise web.HTTPBadRequest(text="Ask about pod/NAMESPACE/NAME, node/NAME or podgroup/NAMESPACE/NAME.")

        def explain(snapshot: Snapshot) -> object:
            basis = {"now": snapshot.now, "freshness": freshness_of(snapshot)}
            try:
                return basis | {"answer": why(kind, key, snapshot.world, snapshot.now).to_json()}
            except NotFoundError:
                return basis | {"answer": None}

        return _json(await self._shared((kind, key), explain))

    async def _shared(self, key: Hashable, compute: Callable[[Snapshot], object]) -> object:
        async def work() -> orjson.Fragment:
            snapshot = await self._snapshots.get("snapshot", self._take_snapshot)
            return await asyncio.get_running_loop().run_in_executor(
                self._worker, lambda: orjson.Fragment(orjson.dumps(compute(snapshot)))
            )

        try:
            return await self._answers.get(key, work)
        except Busy:
            raise web.HTTPServiceUnavailable(text="The dashboard has too many questions to answer at once.") from None


def _json(document: object) -> web.Response:
    response = web.Response(body=orjson.dumps(document), content_type="application/json")
    response.enable_compression()  # a port-forward is slow, and the map of a large fleet is repetitive
    return response
