"""The console: pages for looking at a model, and for changing its rules and releases."""

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.routing import Route

from rankq.client import Client
from rankq.http.access import Access
from rankq.http.console import actions, responses, signing_in
from rankq.http.console.gate import Gate
from rankq.http.console.pages import items, overview, releases, rules, users
from rankq.shared.store.keys import Store


def create(access: Access, store: Store, notice: str = "") -> Starlette:
    """`notice` heads every page."""
    gate = Gate(access, store, Client(store.redis, prefix=store.prefix), notice)
    routes = [
        gate.route("GET", "/", overview.show),
        gate.route("GET", "/users", users.show),
        gate.route("GET", "/items", items.search),
        gate.route("GET", "/item", items.show),
        gate.route("GET", "/rules", rules.show),
        gate.route("POST", "/rules", rules.preview_or_save),
        gate.route("GET", "/releases", releases.listing),
        gate.route("GET", "/release", releases.show),
        gate.route("GET", "/confirm", actions.confirm, for_admins=True),
        gate.route("POST", "/confirm", actions.carry_out, for_admins=True),
        gate.route("POST", "/sign-in", signing_in.sign_in, for_anyone=True),
        gate.route("POST", "/sign-out", signing_in.sign_out, for_anyone=True),
        Route("/style.css", responses.style),
    ]
    return Starlette(routes=routes, exception_handlers={HTTPException: responses.refusal})
