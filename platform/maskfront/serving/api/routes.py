"""The HTTP routes."""

import asyncio
import json
import logging
import time
from collections.abc import Awaitable, Callable
from importlib.resources import files
from typing import Any

import prometheus_client
from fastapi import FastAPI, Request, Response
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from maskfront.serving.api.access import Access
from maskfront.serving.api.bodies import Body, ChatBody, CompletionBody
from maskfront.serving.api.errors import ApiError
from maskfront.serving.api.handler import RequestHandler
from maskfront.serving.api.replies import Json, model_card

_BODY_S, _CLIENT_CLOSED = 60, 499
_LIMITS = {"max_body_bytes", "max_prompt_tokens", "max_tokens", "max_choices", "max_queue", "timeout_s"}
_PLAYGROUND = {
    "/": "serving/playground/index.html",
    "/playground.js": "serving/playground/playground.js",
    "/playground.css": "serving/playground/playground.css",
    "/theme.css": "records/report/assets/theme.css",
}
_MEDIA = {"html": "text/html", "js": "text/javascript", "css": "text/css"}
_PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
}


def make_app(handler: RequestHandler, access: Access) -> FastAPI:
    app = FastAPI(openapi_url=None, redirect_slashes=False)
    started, limits = int(time.time()), handler.options.model_dump(include=_LIMITS)

    async def card(name: str) -> Json:
        return model_card(name, *await handler.find(name), started, limits)

    @app.get("/v1/models")
    async def models(request: Request) -> Response:
        access.check(request.headers)
        name = handler.catalog.name
        names = [name, *(f"{name}@{alias}" for alias in handler.catalog.aliases)]
        return _json({"object": "list", "data": [await card(name) for name in names]})

    @app.get("/v1/models/{name:path}")
    async def model(request: Request, name: str) -> Response:
        access.check(request.headers)
        return _json(await card(name))

    @app.get("/health")
    async def health() -> Response:
        return _json({"status": "ok"})

    @app.get("/ready")
    async def ready() -> Response:
        handler.check_ready()
        return _json({"status": "ready"})

    @app.get("/metrics")
    async def metrics(request: Request) -> Response:
        access.check(request.headers)
        await handler.update_gauges()
        text = prometheus_client.generate_latest(handler.metrics.registry)
        return Response(text, media_type=prometheus_client.CONTENT_TYPE_PLAIN_0_0_4)

    @app.exception_handler(ApiError)
    async def refuse(request: Request, error: ApiError) -> Response:
        return _error_response(error)

    @app.exception_handler(HTTPException)
    async def no_route(request: Request, error: HTTPException) -> Response:
        message = (
            f"there is no {request.method} {request.url.path[:200]}. This server has GET /v1/models, "
            "POST /v1/completions and POST /v1/chat/completions."
        )
        return _json(
            ApiError(error.status_code, message, "unknown_url").body, error.status_code, error.headers
        )

    for path, kind in (("/v1/completions", CompletionBody), ("/v1/chat/completions", ChatBody)):
        app.router.add_route(path, _Completions(handler, access, kind, path), ["POST"])  # type: ignore[arg-type]
    for path, name in _PLAYGROUND.items():
        app.router.add_route(path, _asset(name), ["GET"])
    return app


class _Completions:
    """A completion route. It is plain ASGI, so that one block holds a request however it ends."""

    def __init__(self, handler: RequestHandler, access: Access, kind: type[Body], path: str) -> None:
        self._handler, self._access, self._kind, self._path = handler, access, kind, path

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        handler, request, out = self._handler, Request(scope, receive), _ResponseWriter(scope, receive, send)
        status, began = _CLIENT_CLOSED, time.perf_counter()
        handler.open_requests += 1
        try:
            await self._answer(request, out)
            status = 200
            handler.metrics.seconds.observe(time.perf_counter() - began)
        except ClientDisconnect:
            pass
        except Exception as error:
            if not isinstance(error, ApiError):
                logging.getLogger("ray.serve").exception("a request failed")
                handler.notify(f"warning: a request failed: {type(error).__name__}: {error}")
            failure = (
                error if isinstance(error, ApiError) else ApiError(500, "the server failed.", "internal")
            )
            status = failure.status
            await out.fail(failure)
        finally:  # Serve cancels this task when the client leaves.
            handler.open_requests -= 1
            handler.metrics.requests.labels(self._path, status).inc()

    async def _answer(self, request: Request, out: "_ResponseWriter") -> None:
        self._access.check(request.headers)
        body = self._kind.read(await _read_body(request, self._handler.options.max_body_bytes))
        async with self._handler.answering(body) as (reply, next_delta):
            while not reply.is_complete:
                index, delta = await next_delta()
                for chunk in reply.chunks(index, delta) if body.stream else ():
                    await out.event(json.dumps(chunk))
            await (out.event("[DONE]", last=True) if body.stream else out.whole(_json(reply.whole())))


class _ResponseWriter:
    """Writes a reply. A stream's status goes with its first event, so an earlier failure gets its own."""

    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._scope, self._receive, self._send = scope, receive, send
        self._streaming = False

    async def whole(self, response: Response) -> None:
        await response(self._scope, self._receive, self._send)

    async def event(self, data: str, *, last: bool = False) -> None:
        if not self._streaming:
            self._streaming = True
            headers = [
                (b"content-type", b"text/event-stream; charset=utf-8"),
                (b"cache-control", b"no-cache"),
                (b"x-accel-buffering", b"no"),
            ]
            await self._send({"type": "http.response.start", "status": 200, "headers": headers})
        await self._send(
            {"type": "http.response.body", "body": f"data: {data}\n\n".encode(), "more_body": not last}
        )

    async def fail(self, error: ApiError) -> None:
        await (
            self.event(json.dumps(error.body), last=True)
            if self._streaming
            else self.whole(_error_response(error))
        )


async def _read_body(request: Request, most: int) -> bytes:
    too_large = ApiError(413, f"the body is over {most} bytes. Send less.", "body_too_large")
    if int(request.headers.get("content-length", 0)) > most:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(_BODY_S):
            async for chunk in request.stream():
                body += chunk
                if len(body) > most:
                    raise too_large
    except TimeoutError:
        raise ApiError(408, f"the body did not arrive within {_BODY_S} s.", "timeout") from None
    return bytes(body)


def _asset(name: str) -> Callable[[Request], Awaitable[Response]]:
    content = files("maskfront").joinpath(name).read_bytes()

    async def send(request: Request) -> Response:
        return Response(content, headers=_PAGE_HEADERS, media_type=_MEDIA[name.rpartition(".")[2]])

    return send


def _error_response(error: ApiError) -> Response:
    return _json(error.body, error.status, error.headers)


def _json(content: Json, status: int = 200, headers: Any = None) -> Response:
    return Response(json.dumps(content), status, headers, "application/json")
