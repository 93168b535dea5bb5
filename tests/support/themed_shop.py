"""A generated shop in which each user keeps to one theme, and only an item's content tells its theme."""

import random

import numpy as np

from tests.support.event_logs import START, stock

THEMES = {
    "garden": ["spade", "rake", "hose", "seeds", "trowel"],
    "kitchen": ["whisk", "ladle", "kettle", "sieve", "grater"],
    "music": ["violin", "flute", "banjo", "oboe", "cello"],
    "camping": ["tent", "stove", "lantern", "compass", "hammock"],
}


def described(theme, seed):
    return {"description": "A good " + " and ".join(random.Random(seed).sample(THEMES[theme], 3))}


def embedded(theme, seed):
    noise = np.random.default_rng(seed).normal(scale=0.2, size=10)
    return {"vector": np.eye(10)[list(THEMES).index(theme)] + noise}


def stock_themes(store, content):
    """Items `garden0` to `garden39` and so on, and users `garden-fan0` to `garden-fan59`."""
    draw, names = random.Random(0), [(theme, n) for theme in THEMES for n in range(40)]
    rows = [
        (f"{theme}-fan{user}", f"{theme}{item}", START + draw.randrange(10**7))
        for theme in THEMES
        for user in range(60)
        for item in draw.sample(range(40), 8)
    ]
    items = [{"item_id": f"{theme}{n}"} | content(theme, seed) for seed, (theme, n) in enumerate(names)]
    return stock(rows, items, store=store)


def themes_of(item_ids):
    return {item_id.removeprefix("new-").rstrip("0123456789") for item_id in item_ids}
