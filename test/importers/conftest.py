from types import SimpleNamespace

import pytest

from detpost_ros.cli import main
from detpost_ros.core import load_settings


@pytest.fixture
def init(tmp_path, capsys):
    """Run `detpost init`. It gives the settings, or with `fails` the message."""
    output = tmp_path / 'out' / 'config.yaml'

    def run(*arguments, fails=False):
        output.unlink(missing_ok=True)
        status = main(['init', *map(str, arguments), '-o', str(output)])
        printed = capsys.readouterr()
        assert (status, output.exists()) == (int(fails), not fails), printed.err
        if fails:
            return printed.err
        return SimpleNamespace(
            settings=load_settings(output), text=output.read_text('utf-8'), report=printed.out
        )

    return run


def assert_has(settings, **values):
    flat = settings.flat()
    assert {name: flat[name] for name in values} == values
