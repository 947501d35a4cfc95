"""The answers that the Ingress gives by itself."""

from aiohttp import web


class Refusal(Exception):
    """A request is not passed on, or its backend has failed. The text tells the client why."""

    def __init__(self, code: int, why: str) -> None:
        super().__init__(why)
        self.code = code
        self.text = f"hushkube ingress: {why}\n"

    def response(self) -> web.Response:
        return web.Response(status=self.code, text=self.text, headers={"X-Content-Type-Options": "nosniff"})
