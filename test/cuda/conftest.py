import pytest

from . import places


@pytest.fixture
def harness():
    with places.harness() as controls:
        yield controls


@pytest.fixture(params=['harness', 'gpu'])
def cuda(request):
    with getattr(places, request.param)() as place:
        yield place
