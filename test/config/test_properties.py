"""Seeded property tests of the settings."""

import contextlib
import itertools

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from detpost_ros.core import SettingsError, load_settings
from detpost_ros.core.config import config_path, dump_config, presets

seeded = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=150,
    suppress_health_check=list(HealthCheck),
)
LOADED = [load_settings(name) for name in presets()]

scalars = st.one_of(
    st.none(), st.booleans(), st.integers(-2, 700), st.integers(), st.floats(), st.text(max_size=8)
)
anything = scalars | st.lists(scalars, max_size=7) | st.dictionaries(st.text(max_size=3), scalars)
names = st.text(st.characters(exclude_categories=['C', 'Zl', 'Zp']), min_size=1, max_size=12)
thresholds = st.floats(0, 1)


@seeded
@given(classes=st.lists(names, min_size=3, max_size=3), data=st.data())
def test_written_settings_read_back_the_same(classes, data, save):
    edges = sorted(data.draw(st.sets(st.floats(0, 200), max_size=3)))
    by_bin = st.lists(thresholds | st.just(-1), min_size=len(edges) + 1, max_size=len(edges) + 1)
    some_class = st.sampled_from(classes)
    written = load_settings(
        'pointpillars_kitti',
        class_names=classes,
        score_threshold=data.draw(thresholds),
        distance_bins=edges,
        class_nms_threshold=data.draw(st.dictionaries(some_class, thresholds)),
        class_distance_score_thresholds=data.draw(st.dictionaries(some_class, by_bin)),
    )
    assert load_settings(save(dump_config(written))) == written


@seeded
@given(before=st.sampled_from(LOADED), value=anything, data=st.data())
def test_any_value_is_refused_or_gives_whole_settings(before, value, data, save):
    # A relative path is read back as an absolute one.
    plain = [name for name in before.flat() if '.' not in name and not name.endswith('_file')]
    name = data.draw(st.sampled_from(plain))
    with contextlib.suppress(SettingsError):
        before = before.changed({name: value})
    assert load_settings(save(dump_config(before))) == before
    assert before.changed(before.flat()) == before


@pytest.mark.parametrize('preset', presets())
def test_a_damaged_file_is_refused_or_gives_whole_settings(preset, save):
    random = np.random.default_rng(0)
    clean = config_path(preset).read_bytes()
    pieces = [b'', *(bytes([byte]) for byte in b'\t\n :,-[]{}*&!?"\'#.0e\xff')]
    refused = 0
    for start in random.integers(len(clean), size=60):
        piece = pieces[random.integers(len(pieces))]
        try:
            loaded = load_settings(save(clean[:start] + piece + clean[start + 1 :]))
        except SettingsError:
            refused += 1
        else:
            assert load_settings(save(dump_config(loaded))) == loaded
    assert refused


@pytest.mark.parametrize('value', [{'a', 'b'}, 'ab', 3, itertools.repeat('a')])
def test_a_list_needs_an_order_and_an_end(value):
    with pytest.raises(SettingsError, match='class_names'):
        load_settings('yolov8', class_names=value)
