"""Routes requests. A GET draws a page; a POST calls the API and answers with an error, or where to go next."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.staticfiles import StaticFiles

from cluster.dashboard.backend import Backend
from cluster.dashboard.fields import Fields, message
from cluster.dashboard.operations import explained
from cluster.dashboard.pages import compare, corpus, jobs, pipeline, result, results
from cluster.dashboard.rendering import render
from cluster.errors import ClusterError
from cluster.results.folders import NoSuchResult

Action = Callable[[Backend, Fields], object]

PAGES: Mapping[str, Callable[..., Response]] = {
    "/": jobs.show,
    "/paths": jobs.suggest,
    "/pipeline": pipeline.show,
    "/results": results.show,
    "/results/{name}": result.show,
    "/results/{name}/download": result.download,
    "/results/{name}/word": corpus.word,
    "/results/{name}/profile": corpus.profile,
    "/compare": compare.show,
    "/compare/download": compare.download,
}
ACTIONS: Mapping[str, Mapping[str, Action]] = {
    "jobs": jobs.ACTIONS,
    "pipeline": pipeline.ACTIONS,
    "results": results.ACTIONS,
}


def application(backend: Backend) -> Starlette:
    def not_found(request: Request, error: Exception) -> Response:
        return render(backend, "error.html", 404, error="there is no page at this address")

    app = Starlette(exception_handlers={404: not_found})
    for path, page in PAGES.items():
        app.add_route(path, partial(_draw, backend, page))
    for section, actions in ACTIONS.items():
        for name, action in actions.items():
            app.add_route(f"/do/{section}/{name}", partial(_act, backend, action), methods=["POST"])
    app.mount("/static", StaticFiles(packages=[("cluster.dashboard", "static")]))
    return app


def _draw(backend: Backend, page: Callable[..., Response], request: Request) -> Response:
    try:
        return page(backend, Fields(request.query_params), **request.path_params)
    except Exception as error:
        code = 404 if isinstance(error, NoSuchResult) else _code(error)
        return render(backend, "error.html", code, error=explained(error))


async def _act(backend: Backend, action: Action, request: Request) -> Response:
    try:
        form = Fields(await request.body())
        return JSONResponse({"go": await run_in_threadpool(action, backend, form)})
    except Exception as error:
        return JSONResponse({"error": message(explained(error))}, _code(error))


def _code(error: Exception) -> int:
    return 400 if isinstance(error, ClusterError) else 500
