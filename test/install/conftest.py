import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=900, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def source(tmp_path):
    """The working tree as a fresh repository, so that no build leaves anything in the checkout."""
    copy = tmp_path / 'src/detpost_ros'
    listed = run('git', 'ls-files', '-z', '--cached', '--others', '--exclude-standard', cwd=ROOT)
    for name in listed.split('\0'):
        if (ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name)
    author = ['-c', 'user.name=test', '-c', 'user.email=test@example.com']
    for step in ['init'], ['add', '.'], [*author, 'commit', '--no-gpg-sign', '-m', 'Copy']:
        run('git', *step, cwd=copy)
    return copy
