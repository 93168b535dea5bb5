import pytest

from rankq.shared.contract.event_types import Meaning, meaning_of

NAMES = {
    Meaning.SHOWN: "impression|Impressions|shown|Product List Viewed|view_item_list|item_exposure|"
    "ad.displayed",
    Meaning.VIEW: "view|Product Viewed|view_cart|Order Viewed|preview|poke|border|generate|recorder|unhide|"
    "purchase_failed|remove_dislike|report_viewed|tv_show_watched|просмотр|notification|pv|"
    "Video Playback Started|Order Updated|Coupon Removed",
    Meaning.CLICK: "|click|clicks|Product Clicked|select_item|impression_click|tapped",
    Meaning.INTEREST: "carts|addToCart|add_to_cart|Product Added|Product Added to Wishlist|liked|thumbs_up|"
    "add_to_wish_list|buy_button_click|video_complete|sharing|fav|cart|collect",
    Meaning.CHECKOUT: "checkout|begin_checkout|Checkout Started|Checkout Step Completed|"
    "add_payment_info|add_shipping_info|InitiateCheckout",
    Meaning.RATING: "rating|rated|stars|Product Reviewed|starred",
    Meaning.PURCHASE: "orders|bought|Order Completed|OrderPlaced|checkout_completed|signup|sign_up|booking|"
    "transaction|subscribed|buy|revenue_amount|alipay",
    Meaning.UNDO: "return|Product Removed|Order Refunded|removeFromCart|Order Cancelled|order_canceled|"
    "unlike|skipped|Product Removed from Wishlist",
    Meaning.DISLIKE: "dislike|hide|hidden|not_interested|notInterested|thumbs_down|ThumbsDown|downvoted|"
    "dislike_clicked|don't show again|report",
}


@pytest.mark.parametrize("meaning", NAMES)
def test_a_type_is_read_by_its_words(meaning):
    names = NAMES[meaning].split("|")
    assert {name: meaning_of(name) for name in names} == dict.fromkeys(names, meaning)
