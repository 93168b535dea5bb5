"""What an event's type means, read from the words of its name. Grades and metrics both go by this."""

import re
from enum import Enum
from functools import lru_cache


class Meaning(Enum):
    SHOWN = "shown"  # and no more: neither liked nor disliked
    VIEW = "view"  # also any type that is not understood
    CLICK = "click"
    INTEREST = "interest"
    CHECKOUT = "checkout"
    RATING = "rating"
    PURCHASE = "purchase"
    UNDO = "undo"  # a return, or a removal from the cart
    DISLIKE = "dislike"


# Each word stands for its plural, its past and its -ing form too.
_WORDS = {
    "dislike": "dislike hide hid hidden downvote dismiss block mute hate uninterest disinterest irrelevant",
    "report": "report",
    "undo": "return refund remove removal delete cancel cancellation undo revert chargeback abandon skip "
    "unlike unfollow unsave unsubscribe unfavorite unfavourite unbookmark",
    "neutral": "unhide unblock unmute fail failure error",
    "not": "not no dont never less",
    "down": "down negative",
    "vote": "thumb vote feedback",
    "up": "up positive",
    "relevant": "interest relevant",
    "view": "view pageview preview visit read watch play listen open browse",
    "click": "click tap select clickthrough",
    "list": "list promotion",
    "shown": "impression show shown display expose exposure serve impress",
    "purchase": "purchase buy bought order reorder transaction conversion convert booking booked subscribe "
    "subscription signup paid sale sold revenue alipay",
    "checkout": "checkout payment shipping",
    "step": "step",
    "update": "update",
    "coupon": "coupon",
    "done": "complete finish success",
    "rating": "rating rate review star",
    "interest": "cart basket add like favorite favourite fav wishlist watchlist save bookmark share comment "
    "follow download upvote love collect",
    # These mean nothing, but let a name that is run together be split.
    "": "product item to from the for me my page detail event user video track content begin start place "
    "submit create sign wish button again this out initiate info",
}


def _forms(word: str) -> re.Pattern[str]:
    """Only the last letter may double, so that `started` is no form of `star`."""
    if word.endswith("e"):
        return re.compile(f"{word[:-1]}(?:e|ing|e[sd])")
    return re.compile(f"{word}(?:{word[-1]}?(?:ed|ing)|e?s|d)?")


_ROLES = [(role, _forms(word)) for role, words in _WORDS.items() for word in words.split()]

# The first line whose roles a name has all of decides.
_READINGS = (
    ("neutral", Meaning.VIEW),
    ("undo dislike", Meaning.VIEW),
    ("undo down", Meaning.VIEW),
    ("undo coupon", Meaning.VIEW),
    ("update purchase", Meaning.VIEW),
    ("dislike", Meaning.DISLIKE),
    ("vote down", Meaning.DISLIKE),
    ("not relevant", Meaning.DISLIKE),
    ("not interest", Meaning.DISLIKE),
    ("not shown", Meaning.DISLIKE),
    ("list view", Meaning.SHOWN),
    ("view", Meaning.VIEW),
    ("undo", Meaning.UNDO),
    ("click purchase", Meaning.INTEREST),
    ("click shown", Meaning.CLICK),
    ("shown", Meaning.SHOWN),
    ("purchase", Meaning.PURCHASE),
    ("checkout step", Meaning.CHECKOUT),
    ("checkout done", Meaning.PURCHASE),
    ("checkout", Meaning.CHECKOUT),
    ("rating", Meaning.RATING),
    ("interest", Meaning.INTEREST),
    ("vote up", Meaning.INTEREST),
    ("relevant", Meaning.INTEREST),
    ("done", Meaning.INTEREST),
    ("click", Meaning.CLICK),
    ("report", Meaning.DISLIKE),
)


@lru_cache(maxsize=4_096)
def meaning_of(event_type: str) -> Meaning:
    """An event with no type is a click."""
    words = re.findall(r"[^\W\d_]+", re.sub(r"sign\W?_?up", "signup", event_type.lower().replace("'", "")))
    roles = {role for word in words for role in _roles_in(word) or ()}
    fitting = (meaning for needed, meaning in _READINGS if roles.issuperset(needed.split()))
    return next(fitting, Meaning.VIEW) if event_type else Meaning.CLICK


@lru_cache(maxsize=4_096)
def _roles_in(word: str) -> tuple[str, ...] | None:
    """Types are stored in lower case, so `addToCart` arrives as one word. None unless it splits whole."""
    if not word:
        return ()
    for length in range(len(word), 1, -1):
        for role, form in _ROLES:
            if form.fullmatch(word, 0, length) and (rest := _roles_in(word[length:])) is not None:
                return role, *rest
    return None
