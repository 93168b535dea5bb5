"""A page that shows recommendations and records clicks. It needs a trained model and `rankq worker`.

    python examples/web_app.py examples/items.csv

A real app takes the user from its session, and the titles from its own database.
"""

import argparse
import csv
from contextlib import suppress
from html import escape
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlencode, urlsplit

from rankq import Client, InvalidInput, RankqError, Result

PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<title>rankq example</title>
<style>
  body {{ font: 1rem/1.5 system-ui; max-width: 40rem; margin: 2rem auto; padding: 0 1rem }}
  input, button {{ font: inherit }}
  li {{ margin: .6rem 0 }}
  small {{ color: #666 }}
</style>
{body}
</html>
"""
LONGEST_FORM = 10_000  # bytes


class Shop(ThreadingHTTPServer):
    def __init__(self, client: Client, titles: dict[str, str], port: int) -> None:
        super().__init__(("127.0.0.1", port), Handler)
        self.client, self.titles = client, titles
        self.url = f"http://127.0.0.1:{self.server_port}"


class Handler(BaseHTTPRequestHandler):
    server: Shop

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        if url.path != "/":  # a request for an icon must not count as a list that was shown
            self.send_error(HTTPStatus.NOT_FOUND)
            return
        user = dict(parse_qsl(url.query)).get("user", "guest")
        try:
            # If no worker answers in time, the user's last list or the popular items stand in.
            result = self.server.client.recommend(user, n=5, timeout=1, fallback=True)
        except RankqError as error:
            self.fail(error)
        else:
            self.reply(HTTPStatus.OK, listing(user, result, self.server.titles))

    def do_POST(self) -> None:
        # Any site that is open in the browser can post a form to this machine.
        ours = (self.server.url, f"http://localhost:{self.server.server_port}")
        if self.headers.get("Origin", self.server.url) not in ours:
            self.send_error(HTTPStatus.FORBIDDEN)
            return
        try:
            user, item, request_id = self.read_click()
            # The request id joins the click to the list that showed the item, for `rankq metrics`.
            self.server.client.record(user, item, type="click", request_id=request_id)
        except RankqError as error:
            self.fail(error)
        else:
            self.send_response(HTTPStatus.SEE_OTHER)
            self.send_header("Location", "/?" + urlencode({"user": user}))
            self.end_headers()

    def read_click(self) -> tuple[str, str, str]:
        with suppress(KeyError, ValueError):
            if 0 < (length := int(self.headers.get("Content-Length", 0))) <= LONGEST_FORM:
                form = dict(parse_qsl(self.rfile.read(length).decode()))
                return form["user"], form["item"], form["request_id"]
        raise InvalidInput("A click needs a user, an item and a request_id.")

    def fail(self, error: RankqError) -> None:
        status = HTTPStatus.BAD_REQUEST if isinstance(error, InvalidInput) else HTTPStatus.SERVICE_UNAVAILABLE
        self.reply(status, f"<p>{escape(str(error))}</p>")

    def reply(self, status: HTTPStatus, body: str) -> None:
        self.send_response(status)
        self.send_header("Content-Type", "text/html; charset=utf-8")
        self.end_headers()
        self.wfile.write(PAGE.format(body=body).encode())


def listing(user: str, result: Result, titles: dict[str, str]) -> str:
    items = "".join(
        f'<li><button name="item" value="{escape(item.item_id)}">'
        f"{escape(titles.get(item.item_id) or item.item_id)}</button> "
        f"<small>{escape(', '.join(item.channels))}</small></li>"
        for item in result.items
    )
    advice = "Click an item, and the list changes." if items else "This user has seen every item."
    if result.fallback:
        advice = f"No worker answered, so this is the {result.fallback} list."
    return f"""<h1>Recommended for {escape(user)}</h1>
<form><label>User <input name="user" value="{escape(user)}"></label> <button>Switch</button></form>
<p>{advice}</p>
<form method="post">
  <input type="hidden" name="user" value="{escape(user)}">
  <input type="hidden" name="request_id" value="{escape(result.request_id)}">
  <ol>{items}</ol>
</form>"""


def read_titles(path: Path) -> dict[str, str]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        return {row["item_id"]: row["title"] for row in csv.DictReader(file)}


def main() -> None:
    parser = argparse.ArgumentParser(description="Show recommendations and record clicks.")
    parser.add_argument("items", nargs="?", type=Path, help="a CSV file with the columns item_id and title")
    parser.add_argument("--port", type=int, default=8000)
    arguments = parser.parse_args()
    try:
        shop = Shop(Client(), read_titles(arguments.items) if arguments.items else {}, arguments.port)
    except KeyError as column:
        parser.exit(1, f"{arguments.items} has no column {column}.\n")
    except (OSError, OverflowError, UnicodeError, RankqError) as error:
        parser.exit(1, f"{error}\n")
    with shop, suppress(KeyboardInterrupt):
        print(f"Open {shop.url}", flush=True)
        shop.serve_forever()


if __name__ == "__main__":
    main()
