"""Packaging for pip and colcon. Humble's setuptools cannot read this from pyproject.toml."""

from pathlib import Path
from xml.etree import ElementTree

from setuptools import find_packages, setup

NAME = 'detpost_ros'
MANIFEST = ElementTree.parse('package.xml')


def files(pattern: str) -> list[str]:
    return sorted(str(path) for path in Path().glob(pattern) if path.is_file())


def data_in_package() -> list[str]:
    """List the kernels, profiles and styles. Humble's setuptools has no recursive patterns."""
    suffixes = {'.css', '.cu', '.cuh', '.typed', '.xml'}
    return [
        str(path.relative_to(NAME)) for path in Path(NAME).rglob('*') if path.suffix in suffixes
    ]


setup(
    name=NAME,
    version=MANIFEST.findtext('version'),
    description=MANIFEST.findtext('description'),
    maintainer=MANIFEST.findtext('maintainer'),
    license=MANIFEST.findtext('license'),
    python_requires='>=3.10',
    # The presets are installed twice: in the package, where Python finds them without ROS,
    # and in share/, where ROS users look.
    packages=[*find_packages(include=[f'{NAME}*']), f'{NAME}.config'],
    package_dir={f'{NAME}.config': 'config'},
    package_data={NAME: data_in_package(), f'{NAME}.config': ['*.yaml']},
    data_files=[
        ('share/ament_index/resource_index/packages', [f'resource/{NAME}']),
        (f'share/{NAME}', ['package.xml', f'{NAME}/nodes/large_frames.xml']),
        (f'share/{NAME}/config', files('config/*.yaml')),
        (f'share/{NAME}/hook', ['resource/executables_on_path.dsv']),
        (f'share/{NAME}/launch', files('launch/*')),
    ],
    install_requires=[
        'numba>=0.59,<0.69',  # core.jit relies on details of its cache
        'numpy>=1.22',
        'Pillow>=9.0',
        'PyYAML>=5.4',
        'rosbags>=0.11.9,<0.12',  # offline.bags relies on details of its reader
        'tqdm',
    ],
    extras_require={
        'cluster': ['dask[distributed]'],
        'cuda12': ['cupy-cuda12x>=13.6,<15'],
        'cuda13': ['cupy-cuda13x>=13.6,<15'],
        'onnx': ['onnx>=1.14'],
        'plot': ['matplotlib>=3.5'],
    },
    entry_points={
        'console_scripts': [
            f'camera_node = {NAME}.nodes.camera:main',
            f'demo_publisher = {NAME}.demo.publisher:main',
            f'detpost = {NAME}.cli:main',
            f'lidar_node = {NAME}.nodes.lidar:main',
        ],
    },
    zip_safe=False,
)
