"""Signals that recall nothing: features of the item, of the user, and of how they fit."""

from rankq.shared.features.activity import Activity
from rankq.shared.features.item_rates import ItemRates
from rankq.shared.features.traits import Traits
from rankq.shared.features.user_attributes import UserAttributes

SIGNAL_TYPES = (Activity, ItemRates, Traits, UserAttributes)
