"""Build the message packages that this Python lacks into its virtual environment.

They are made from field lists, and are upstream's on the wire. A vehicle uses its distro's.
"""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections import defaultdict
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from detpost_ros.messages.definitions import DEFINITIONS

PREFIX = Path(sys.prefix)
PYTHON_HEADERS = Path(sysconfig.get_path('include'))

PACKAGE_XML = """\
<?xml version="1.0"?>
<package format="3">
  <name>{name}</name>
  <version>0.0.0</version>
  <description>Built from field lists for the detpost_ros demo and tests.</description>
  <maintainer email="maintainers@example.com">The detpost_ros maintainers</maintainer>
  <license>Apache-2.0</license>
  <member_of_group>rosidl_interface_packages</member_of_group>
  <export><build_type>ament_cmake</build_type></export>
</package>
"""

CMAKE_LISTS = """\
cmake_minimum_required(VERSION 3.20)
project({name})
foreach(package ament_cmake rosidl_default_generators {dependencies})
  find_package(${{package}} REQUIRED)
endforeach()
rosidl_generate_interfaces({name} {files} DEPENDENCIES {dependencies})
ament_export_dependencies({dependencies})
ament_package()
"""


def main() -> None:
    missing: dict[str, dict[str, str]] = defaultdict(dict)
    for full_name, fields in DEFINITIONS.items():
        package, _, message = full_name.split('/')
        if not find_spec(package):
            missing[package][message] = fields
    if not missing:
        return
    if not shutil.which('c++') or not (PYTHON_HEADERS / 'Python.h').exists():
        sys.exit(f'Building {", ".join(missing)} needs: apt install g++ python3-dev')

    repoint_wheel_headers()
    for package, messages in missing.items():
        print(f'Building {package}', flush=True)
        with tempfile.TemporaryDirectory() as folder:
            write_package(Path(folder), package, messages)
            install_package(Path(folder))


def repoint_wheel_headers() -> None:
    """The wheels' CMake files name the Python and NumPy headers of the machine that built them."""
    for path in PREFIX.glob('share/*/cmake/*.cmake'):
        old = path.read_text()
        new = re.sub(r'/opt/python/[^;"]*/numpy/_?core/include', np.get_include(), old)
        new = re.sub(r'/opt/python/[^;"/]*/include/python3\.\d+', str(PYTHON_HEADERS), new)
        if new != old:
            path.write_text(new)


def write_package(folder: Path, name: str, messages: dict[str, str]) -> None:
    (folder / 'msg').mkdir()
    for message, fields in messages.items():
        (folder / f'msg/{message}.msg').write_text(fields + '\n')
    used = set(re.findall(r'^(\w+)/', '\n'.join(messages.values()), re.MULTILINE))
    (folder / 'package.xml').write_text(PACKAGE_XML.format(name=name))
    (folder / 'CMakeLists.txt').write_text(
        CMAKE_LISTS.format(
            name=name,
            files=' '.join(f'msg/{message}.msg' for message in messages),
            dependencies=' '.join(sorted(used - {name})),
        )
    )


def install_package(folder: Path) -> None:
    options = {
        'BUILD_TESTING': 'OFF',
        'CMAKE_BUILD_TYPE': 'Release',
        'CMAKE_INSTALL_PREFIX': PREFIX,
        'Python3_EXECUTABLE': sys.executable,
        'PYTHON_EXECUTABLE': sys.executable,  # Humble's name for it
        'PYTHON_INSTALL_DIR': Path(sysconfig.get_path('purelib')).relative_to(PREFIX),
    }
    definitions = [f'-D{name}={value}' for name, value in options.items()]
    cmake('-S', folder, '-B', folder / 'build', '-G', 'Ninja', *definitions)
    cmake('--build', folder / 'build', '--target', 'install')


def cmake(*arguments: str | Path) -> None:
    """Run CMake with this environment ahead of any sourced ROS, showing its output on failure."""
    environment = dict(os.environ)
    for name, path in ('PATH', PREFIX / 'bin'), ('AMENT_PREFIX_PATH', PREFIX):
        environment[name] = os.pathsep.join(filter(None, [str(path), os.environ.get(name)]))
    environment['CMAKE_PREFIX_PATH'] = environment['AMENT_PREFIX_PATH']
    done = subprocess.run(['cmake', *arguments], env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stdout + done.stderr)


if __name__ == '__main__':
    main()
