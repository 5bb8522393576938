"""Issuing receipts."""

from functools import partial

from isthmus.adapters.store.receipt_salt import salt_key
from isthmus.adapters.store.review import ReviewRows
from isthmus.gateway.receipts.issuing import Receipts
from isthmus.gateway.service.review import Review
from isthmus.wiring.parts import Parts


def receipts(parts: Parts) -> Receipts:
    gateway = parts.gateway
    review = Review(ReviewRows(parts.database), gateway.services.store, gateway.home)
    return Receipts(gateway, review, parts.accounts.keys, partial(salt_key, parts.database))
