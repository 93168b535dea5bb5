from rankq_prices import Bargains, Budget

from rankq.testing import ChannelContract, SignalContract


class TestBargains(ChannelContract):
    signal = Bargains


class TestBudget(SignalContract):
    signal = Budget
