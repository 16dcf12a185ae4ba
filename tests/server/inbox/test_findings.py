"""The finding's form leaves a change to one party."""

import pytest

from tests.support.oversight import visit, words


@pytest.mark.parametrize(
    ("choice", "told", "retry", "refunds"),
    [
        ("agent", "Nobody makes it by hand.", "succeeded", 1),
        ("person", "Refund it in the shop's back office.", "resolved", 0),
        ("no", "A reviewer then checks", "pending", 0),
    ],
)
def test_only_the_party_that_the_owner_chose_makes_the_change(shop, choice, told, retry, refunds):
    shop.fault("claim_success")
    op, owner = shop.reaches(shop.refund("20.00"), "mismatch"), visit(shop, "admin")
    path = f"/operations/{op.id}"
    assert f'value="{choice}"' in owner.page(path).text
    assert "back office" not in words(owner.page(path)) + words(owner.page("/attention"))
    owner.submit(f"{path}/finding", applied=choice, evidence="Not in the ledger")
    page = words(owner.page(path))
    assert (told in page, "back office" in page) == (True, choice == "person")
    assert (shop.refund("20.00").state, len(shop.refunds())) == (retry, refunds)
