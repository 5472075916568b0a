"""The package's version is that of its manifest."""

from pathlib import Path
from xml.etree import ElementTree

import detpost_ros


def test_version_equals_the_manifest():
    manifest = ElementTree.parse(Path(__file__).parents[1] / 'package.xml')
    assert detpost_ros.__version__ == manifest.findtext('version')
