import random
from datetime import datetime, timedelta

import pytest

from rankq.shared.contract.times import LAST_TIME, seconds_of
from tests.support.store_contents import events_of

DATES = ("%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%d %b %Y", "%d-%b-%y", "%B %d, %Y", "%a, %d %b %Y", "%G-W%V-%u")
CLOCKS = ("", " %H:%M", "T%H:%M:%S", " %H:%M:%S.%f", "T%H:%M:%S,5", "\xa0%I:%M %p", "T%H%M%S", "%H%M")
ZONES = ("", "", "", "Z", " UTC", "+05:30", " -0800", " EST", " Europe/Berlin")


def imported(store, load, cells):
    load("user\titem\ttime\n" + "".join(f"{n}\ta\t{cell}\n" for n, cell in enumerate(cells)))
    found = {int(row[0]): row[2] for row in events_of(store)}
    return [found.get(n) for n in range(len(cells))]


def alone(text):
    try:
        seconds = seconds_of(text)
    except ValueError:
        return None
    return seconds if abs(seconds) <= LAST_TIME else None


@pytest.mark.parametrize("seed", range(3))
def test_a_column_gives_the_times_that_its_cells_give_alone(store, load, seed):
    chance, cells = random.Random(seed), ["2024-10-27 02:30 Europe/Berlin", "2024-03-31 02:30 Europe/Berlin"]
    for _ in range(1_500):
        moment = datetime(1975, 1, 1) + timedelta(seconds=chance.uniform(0, 1.8e9))
        clock = chance.choice(CLOCKS)
        text = moment.strftime(chance.choice(DATES) + clock + (clock and chance.choice(ZONES)))
        if chance.random() < 0.2:  # a slip of the finger
            place = chance.randrange(4, len(text))
            text = text[:place] + chance.choice("0139:T+x") + text[place + 1 :]
        cells.append(text)
    cells += [str(chance.randrange(10**9, 19 * 10**8) * unit) for unit in (1, 10**3, 10**6, 10**9)]
    expected = [alone(cell) for cell in cells]
    assert 50 < expected.count(None) < 500
    got = imported(store, load, cells)
    assert [row for row in zip(cells, got, expected, strict=True) if row[1] != row[2]] == []


def test_digits_are_a_date_among_dates(store, load):
    cells = ["20260131", "2026-01-31", "31 Jan 2026", "1769817600"]
    assert imported(store, load, cells) == [1_769_817_600] * 4


def test_a_count_of_seconds_that_passes_through_a_date_stays_seconds(store, load):
    seconds = [15_000_000, 20_260_131, 24_000_000]
    assert imported(store, load, seconds) == seconds
