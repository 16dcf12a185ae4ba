import pytest


@pytest.fixture
def bank(rig):
    return rig.bank
