import pytest

from support.goose import Goose
from support.model import Model


@pytest.fixture
def model():
    model = Model()
    yield model
    model.close()


@pytest.fixture
def goose(user_box, model):
    return Goose(user_box, model)


@pytest.fixture
def judge():
    """A second server, which stands for a classifier."""
    judge = Model()
    yield judge
    judge.close()
