"""A client of an OpenAI-compatible server, with bounded concurrency, time-outs and retries."""

import asyncio
import json
import random
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import httpx

from maskfront.errors import UserError
from maskfront.verify.runs import RunFailed

_FIRST_WAIT_S, _LONGEST_WAIT_S = 0.5, 30
_RETRIED_STATUSES = (408, 409, 429)
_MOST_REPLY_BYTES = 16 << 20
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class Refused(UserError):
    """The server has answered with a status that a retry would not change."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


@dataclass
class Endpoint:
    url: str
    """The base of the API. One without a path gets `/v1`."""
    key: str | None = field(default=None, repr=False)
    concurrency: int = 8
    timeout_s: float = 600
    """For one attempt, until the last byte of its reply."""
    retries: int = 3

    def __post_init__(self) -> None:
        try:
            url = httpx.URL(self.url)
        except (httpx.InvalidURL, ValueError):
            url = httpx.URL()
        if url.scheme not in ("http", "https") or not url.host or not 0 < (url.port or 1) < 2**16:
            raise UserError("--endpoint: should be a URL, such as http://127.0.0.1:8000/v1.")
        if url.userinfo or url.query or url.fragment:
            raise UserError("--endpoint: the URL may hold no login or query. Give a key with --api-key.")
        self.key = (self.key or "").strip() or None
        if not re.fullmatch(r"[ -~]*", self.key or ""):  # The HTTP library would quote it in its complaint.
            raise UserError("--api-key: it has characters that no API key has. Give it again.")
        if not self.timeout_s > 0:
            raise UserError("--timeout-s: should be above 0.")
        path = re.sub(r"(/(chat/)?completions|/models)?/*$", "", url.path, count=1)
        self.url, self._is_loopback = str(url.copy_with(path=path or "/v1")), url.host in _LOOPBACK

    def get(self, route: str) -> Any:
        return asyncio.run(self._send_all([(route, None)], lambda index, reply: reply))[0]

    def post_all(self, requests: Sequence[tuple[str, Any]], read: Callable[[int, Any], Any]) -> list[Any]:
        """Post bodies to routes, and return what `read` makes of each reply. The first failure ends all."""
        return asyncio.run(self._send_all(requests, read))

    def quoted(self, text: str) -> str:
        """Some of a server's text for a message, without the key."""
        return repr((text.replace(self.key, "[key]") if self.key else text)[:300])

    async def _send_all(
        self, requests: Sequence[tuple[str, Any]], read: Callable[[int, Any], Any]
    ) -> list[Any]:
        results: list[Any] = [None] * len(requests)
        pending = enumerate(requests)

        async def work(client: httpx.AsyncClient) -> None:
            for index, (route, body) in pending:
                results[index] = read(index, await self._send(client, f"{self.url}/{route}", body))

        try:
            async with (
                httpx.AsyncClient(
                    headers={"Authorization": f"Bearer {self.key}"} if self.key else {},
                    timeout=None,
                    limits=httpx.Limits(max_connections=None),
                    trust_env=not self._is_loopback,
                ) as client,
                asyncio.TaskGroup() as tasks,
            ):
                for _ in range(self.concurrency):
                    tasks.create_task(work(client))
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None
        return results

    async def _send(self, client: httpx.AsyncClient, url: str, body: Any) -> Any:
        """Retries what may pass by itself: a lost connection, a time-out, a rate limit or a 5xx."""
        for attempt in range(self.retries + 1):
            wait_s = _FIRST_WAIT_S * 2**attempt * random.uniform(1, 1.5)
            try:
                async with asyncio.timeout(self.timeout_s):
                    response, text = await _fetch(client, url, body)
            except TimeoutError:
                failure = f"no reply within {self.timeout_s:g} s"
            except httpx.RequestError as error:
                failure = f"{type(error).__name__} {self.quoted(str(error))}"
            else:
                if response.status_code < 500 and response.status_code not in _RETRIED_STATUSES:
                    return self._parse(url, response.status_code, text)
                failure = f"status {response.status_code} {self.quoted(text)}"
                if (asked := response.headers.get("Retry-After", "")).isdecimal():
                    wait_s = max(wait_s, float(asked))
            if attempt < self.retries:
                await asyncio.sleep(min(wait_s, _LONGEST_WAIT_S))
        raise RunFailed(
            f"{url} failed {self.retries + 1} times, last with {failure}. Check that the server is up, "
            "or change --retries, --timeout-s or --concurrency."
        )

    def _parse(self, url: str, status: int, text: str) -> Any:
        if status != 200:
            mend = "Check --api-key" if status in (401, 403) else "Check --endpoint and --model"
            raise Refused(f"{url} answered {status}: {self.quoted(text)}. {mend}.", status)
        try:
            return json.loads(text)
        except (ValueError, RecursionError):
            raise Refused(f"{url} sent no JSON: {self.quoted(text)}. Check --endpoint.", status) from None


async def _fetch(client: httpx.AsyncClient, url: str, body: Any) -> tuple[httpx.Response, str]:
    content = bytearray()
    async with client.stream("GET" if body is None else "POST", url, json=body) as response:
        async for piece in response.aiter_bytes():
            content += piece
            if len(content) > _MOST_REPLY_BYTES:
                raise RunFailed(f"{url} sent a reply of over {_MOST_REPLY_BYTES >> 20} MiB.")
    return response, content.decode(errors="replace")
