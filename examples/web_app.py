"""A small shop, built from the recipes in docs/shelves.md. It needs a trained model and `rankq worker`.

    python examples/web_app.py examples/items.csv

A real app takes the user and the cart from its session, and the items from its own database.
"""

import argparse
import csv
from contextlib import suppress
from html import escape
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import parse_qs, urlencode, urlsplit
from uuid import uuid4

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


class Visit(NamedTuple):
    """All that a page knows, which its links and forms carry on."""

    user: str
    cart: list[str]
    item: str
    tag: str

    @classmethod
    def of(cls, fields: dict[str, list[str]]) -> "Visit":
        user, item, tag = (fields.get(name, [""])[-1] for name in ("user", "item", "tag"))
        return cls(user or "guest", fields.get("cart", []), item, tag)

    def link(self, path: str, **more: str | list[str]) -> str:
        return f"{path}?{urlencode({'user': self.user, 'cart': self.cart} | more, doseq=True)}"

    def hidden(self) -> str:
        fields = [("user", self.user), *(("cart", item) for item in self.cart)]
        return "".join(f'<input type="hidden" name="{name}" value="{escape(text)}">' for name, text in fields)


def shelves_of(path: str, visit: Visit) -> dict[str, dict[str, Any]]:
    """By heading."""
    if path == "/":
        return {
            "Buy again": {"placement": "home-again", "kind": "again"},
            "For you": {"placement": "home", "max_repeats": 2, "variety": 0.3},
            "Trending": {"placement": "home-trending", "kind": "trending"},
            "New in": {"placement": "home-new", "kind": "new"},
        }
    if path == "/product" and visit.item:
        together = {"kind": "together", "items": [visit.item], "variety": 0.3}
        return {
            "Goes with it": {"placement": "product-together", **together},
            "Similar": {"placement": "product-similar", "item_id": visit.item},
        }
    if path == "/cart":
        return {"Add to it": {"placement": "cart", "kind": "together", "items": visit.cart, "variety": 0.3}}
    if path == "/category" and visit.tag:
        return {visit.tag: {"placement": "category", "require_tags": [visit.tag], "exclude_seen": False}}
    return {}


class Shop(ThreadingHTTPServer):
    def __init__(self, client: Client, titles: dict[str, str], port: int) -> None:
        super().__init__(("127.0.0.1", port), Handler)
        self.client, self.titles = client, titles
        self.url = f"http://127.0.0.1:{self.server_port}"


class Handler(BaseHTTPRequestHandler):
    server: Shop

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        visit, titles = Visit.of(parse_qs(url.query)), self.server.titles
        if not (shelves := shelves_of(url.path, visit)):  # a request for an icon must not count as a list
            self.send_error(HTTPStatus.NOT_FOUND)
            return
        context = {"device": "phone" if "Mobi" in self.headers.get("User-Agent", "") else "desk"}
        try:
            # If no worker answers in time, the user's last list or the popular items stand in.
            results = self.server.client.page(
                visit.user, shelves.values(), n=5, context=context, timeout=1, fallback=True
            )
        except RankqError as error:
            self.fail(error)
        else:
            rows = (listing(*shelf, visit, titles) for shelf in zip(shelves, results, strict=True))
            self.reply(HTTPStatus.OK, top(url.path, visit, titles) + "".join(rows))

    def do_POST(self) -> None:
        # Any site that is open in the browser can post a form to this machine.
        ours = (self.server.url, f"http://localhost:{self.server.server_port}")
        if self.headers.get("Origin", self.server.url) not in ours:
            self.send_error(HTTPStatus.FORBIDDEN)
            return
        try:
            location = self.buy() if self.path == "/buy" else self.click()
        except RankqError as error:
            self.fail(error)
        else:
            self.send_response(HTTPStatus.SEE_OTHER)
            self.send_header("Location", location)
            self.end_headers()

    def click(self) -> str:
        form = self.read_form("user", "item", "request_id")
        visit = Visit.of(form)
        # The request id joins the click to the list that showed the item, for `rankq metrics`.
        self.server.client.record(visit.user, visit.item, type="click", request_id=form["request_id"][0])
        return visit.link("/product", item=visit.item)

    def buy(self) -> str:
        visit = Visit.of(self.read_form("user", "cart"))
        order = {"user_id": visit.user, "type": "purchase", "order_id": str(uuid4())}
        self.server.client.record_many(order | {"item_id": item} for item in visit.cart)
        return visit.link("/", cart=[])

    def read_form(self, *needed: str) -> dict[str, list[str]]:
        with suppress(ValueError):
            if 0 < (length := int(self.headers.get("Content-Length", 0))) <= LONGEST_FORM:
                form = parse_qs(self.rfile.read(length).decode())
                if form.keys() >= set(needed):
                    return form
        raise InvalidInput(f"The form needs these fields: {', '.join(needed)}.")

    def fail(self, error: RankqError) -> None:
        status = HTTPStatus.BAD_REQUEST if isinstance(error, InvalidInput) else HTTPStatus.SERVICE_UNAVAILABLE
        self.reply(status, f"<p>{escape(str(error))}</p>")

    def reply(self, status: HTTPStatus, body: str) -> None:
        self.send_response(status)
        self.send_header("Content-Type", "text/html; charset=utf-8")
        self.end_headers()
        self.wfile.write(PAGE.format(body=body).encode())


def top(path: str, visit: Visit, titles: dict[str, str]) -> str:
    menu = f"""<p><a href="{escape(visit.link("/"))}">Home</a>
<a href="{escape(visit.link("/cart"))}">Cart ({len(visit.cart)})</a></p>
<form action="/"><label>User <input name="user" value="{escape(visit.user)}"></label>
<button>Switch</button></form>
<form action="/category">{visit.hidden()}<label>Tag <input name="tag" required></label>
<button>Browse</button></form>"""
    if path == "/product":
        add, title = visit.link("/cart", cart=[*visit.cart, visit.item]), titles.get(visit.item) or visit.item
        return f'{menu}<h1>{escape(title)}</h1><a href="{escape(add)}">Add to cart</a>'
    if path == "/cart" and visit.cart:
        lines = "".join(f"<li>{escape(titles.get(item) or item)}</li>" for item in visit.cart)
        buy = f'<form method="post" action="/buy">{visit.hidden()}<button>Buy</button></form>'
        return f"{menu}<h1>Your cart</h1><ul>{lines}</ul>{buy}"
    return menu


def listing(heading: str, result: Result, visit: Visit, titles: dict[str, str]) -> str:
    if not result.items:
        return ""
    items = "".join(
        f'<li><button name="item" value="{escape(item.item_id)}">'
        f"{escape(titles.get(item.item_id) or item.item_id)}</button> "
        f"<small>{escape(', '.join(item.channels))}</small></li>"
        for item in result.items
    )
    note = f"<p>No worker answered, so this is the {result.fallback} list.</p>" if result.fallback else ""
    return f"""<h2>{escape(heading)}</h2>{note}
<form method="post" action="/click">{visit.hidden()}
  <input type="hidden" name="request_id" value="{escape(result.request_id)}">
  <ol>{items}</ol>
</form>"""


def read_titles(path: Path) -> dict[str, str]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        return {row["item_id"]: row["title"] for row in csv.DictReader(file)}


def main() -> None:
    parser = argparse.ArgumentParser(description="Show a small shop, and record clicks and purchases.")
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
