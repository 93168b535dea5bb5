import pytest

from rankq.shared.contract.event_types import Meaning, meaning_of

NAMES = {
    Meaning.SHOWN: "impression|Impressions|shown|Product List Viewed|view_item_list|item_exposure|"
    "ad.displayed|view_impression|block_impression|no_click|not_clicked|unclicked|imp|rendered|"
    "recommendation_shown|not_purchased|not_watched|not_viewed",
    Meaning.VIEW: "view|Product Viewed|view_cart|Order Viewed|preview|poke|border|generate|recorder|unhide|"
    "purchase_failed|remove_dislike|report_viewed|tv_show_watched|просмотр|notification|pv|"
    "Video Playback Started|Order Updated|Coupon Removed|listing_view|view_listing|playlist_view|"
    "content_block_viewed|un_hide|unblock|unmute|undislike|order_declined|payment_declined|order_rejected|"
    "show_details|skip_intro|return_visit|play|watch_complete|read_review|recommendation_viewed|unit",
    Meaning.CLICK: "|click|clicks|Product Clicked|select_item|impression_click|tapped|block_click|"
    "listing_click",
    Meaning.INTEREST: "carts|addToCart|add_to_cart|Product Added|Product Added to Wishlist|liked|thumbs_up|"
    "add_to_wish_list|buy_button_click|video_complete|sharing|fav|cart|collect|"
    "add_to_playlist|add_to_watch_list|add_to_watch_later|add_to_reading_list|swipe_right|pinned",
    Meaning.CHECKOUT: "checkout|begin_checkout|Checkout Started|Checkout Step Completed|"
    "add_payment_info|add_shipping_info|InitiateCheckout",
    Meaning.RATING: "rating|rated|stars|Product Reviewed|starred",
    Meaning.PURCHASE: "orders|bought|Order Completed|OrderPlaced|checkout_completed|signup|sign_up|booking|"
    "transaction|subscribed|buy|revenue_amount|alipay|report_purchased|non_renewing_purchase",
    Meaning.UNDO: "return|Product Removed|Order Refunded|removeFromCart|Order Cancelled|order_canceled|"
    "unlike|skipped|Product Removed from Wishlist|remove_from_playlist|remove_from_watch_list|"
    "remove_from_watch_later|unfav|unstar|unwishlist|unpin|unfollow|unsave|unsubscribe|unfavourite|"
    "unbookmark|order_voided|play_skipped",
    Meaning.DISLIKE: "dislike|hide|hidden|not_interested|notInterested|thumbs_down|ThumbsDown|downvoted|"
    "dislike_clicked|don't show again|report|block|blocked|reject|offer_declined|blacklist|dont_recommend|"
    "do_not_recommend|not_for_me|see_less|show_fewer|swipe_left|uninterested|not_liked|dislike_button",
}


@pytest.mark.parametrize("meaning", NAMES)
def test_a_type_is_read_by_its_words(meaning):
    names = NAMES[meaning].split("|")
    assert {name: meaning_of(name) for name in names} == dict.fromkeys(names, meaning)
