import pytest


@pytest.fixture
def save(tmp_path):
    """Write a file's text or bytes exactly, and return its path."""

    def write(content):
        path = tmp_path / 'params.yaml'
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


def section(*lines, node='/**'):
    return f'{node}:\n  ros__parameters:\n' + ''.join(f'    {line}\n' for line in lines)
