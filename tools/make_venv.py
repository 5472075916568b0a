"""Make or complete the virtual environment of the demo, the tests and the benchmarks.

It uses the sourced ROS if there is one, and rclpy from wheels otherwise. Run it from the
repository's root, as `make setup` does: python3 -m tools.make_venv .venv
"""

import os
import platform
import shlex
import subprocess
import sys
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path


def main(venv: Path) -> None:
    distro = os.environ.get('ROS_DISTRO')
    check_prerequisites(venv, distro)
    python = venv / 'bin/python'
    if not (venv / 'bin/pip').exists():
        # A distro's rclpy imports Python packages that apt installed.
        run(sys.executable, '-m', 'venv', venv, *(['--system-site-packages'] if distro else []))

    print(f'Installing Python packages into {venv}, for ROS from {distro or "wheels"}', flush=True)
    packages = ['-e', '.[cluster,onnx,plot]', '-r', 'tools/requirements/development.txt']
    run(python, '-m', 'pip', 'install', '--quiet', *packages, *ros_requirements(distro))
    run(python, '-m', 'tools.build_messages')
    if distro:
        export_library_path(venv)


def check_prerequisites(venv: Path, distro: str | None) -> None:
    for marker in venv.glob('ready-for-*'):
        made_for = marker.name.removeprefix('ready-for-')
        if made_for != (distro or 'wheels'):
            sys.exit(
                f'{venv} has ROS from {made_for}, and this shell asks for {distro or "wheels"}. '
                'Remove it, or name another: make VENV=.venv2 ...'
            )
    if distro and not find_spec('rclpy'):
        sys.exit(f'ROS_DISTRO is {distro}, but {sys.executable} finds no rclpy: source that ROS.')
    if not distro and (sys.platform, platform.machine()) != ('linux', 'x86_64'):
        sys.exit('The rclpy wheels are for x86-64 Linux. Install ROS 2 and source it first.')


def ros_requirements(distro: str | None) -> list[str]:
    if not distro:
        return ['-r', 'tools/requirements/ros-wheels.txt']
    # A distro's compiled modules work only with the major version that they were built for.
    return ['numpy<2'] if version('numpy').startswith('1.') else []


def export_library_path(venv: Path) -> None:
    """Let an activated shell find the libraries of the messages that were built here."""
    libraries = shlex.quote(str(venv.resolve() / 'lib'))
    line = f'export LD_LIBRARY_PATH={libraries}${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}}\n'
    activate = venv / 'bin/activate'
    activate.write_text(activate.read_text().replace(line, '') + line)


def run(*command: str | Path) -> None:
    if subprocess.run(command).returncode:
        sys.exit(f'Failed: {shlex.join(map(str, command))}')


if __name__ == '__main__':
    main(Path(sys.argv[1]))
