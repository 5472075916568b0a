"""Fixtures that several folders of tests share."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

SHARED = Path(__file__).resolve().parents[2] / 'shared'


def pytest_addoption(parser):
    parser.addoption('--mock-gpu', action='store_true', help='run CuPy over a mock driver')


def pytest_configure(config):
    if config.getoption('--mock-gpu'):
        from test.cuda import mock_driver

        mock_driver.install()


def pytest_runtest_setup(item):
    is_mocked = item.config.getoption('--mock-gpu') and 'gpu' in item.name
    if is_mocked and item.get_closest_marker('uses_cupy_kernels'):
        pytest.skip("the mock driver cannot run CuPy's own kernels")


@pytest.fixture(scope='session')
def shared():
    """The folder of conformance and real data beside the checkout."""
    if not (SHARED / 'conformance').is_dir():
        pytest.skip(f'{SHARED} is absent')
    return SHARED


@pytest.fixture(scope='session')
def conformance():
    """Upstream's results: all cases where they lie beside the checkout, or else the small ones."""
    whole = SHARED / 'conformance'
    return whole if whole.is_dir() else Path(__file__).parent / 'core/data/conformance'


@pytest.fixture(params=['cpu', 'harness', 'gpu'])
def place(request):
    """Where the core runs: `backend` names it, and `put` and `get` move arrays there and back."""
    if request.param == 'cpu':
        yield SimpleNamespace(backend='cpu', put=np.asarray, get=np.asarray)
        return
    from test.cuda import places

    with getattr(places, request.param)() as device:
        yield SimpleNamespace(backend='cuda', put=device.put, get=device.get)
