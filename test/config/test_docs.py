"""docs/configuration.md says what the code does."""

import re

import numpy as np

from detpost_ros.core import limits, load_settings
from tools.parameter_tables import PAGE, current_page

TEXT = PAGE.read_text(encoding='utf-8')


def test_the_parameter_tables_are_current():
    assert current_page() == TEXT, 'run: python -m tools.parameter_tables'


def test_the_limits_are_the_codes():
    table = TEXT.partition('## Limits')[2].partition('## Parameters')[0]
    stated = {int(figure.replace(',', '')) for figure in re.findall(r'\| ([\d,]+) \|', table)}
    assert stated == {value for name, value in vars(limits).items() if name.startswith('MAX_')}


def test_the_example_gives_the_thresholds_in_its_table(save):
    settings = load_settings(save(re.search(r'```yaml\n(.*?)```', TEXT, re.DOTALL)[1]))
    rows = [re.search(rf'\| {name} \|(.*)\|', TEXT)[1].split('|') for name in settings.class_names]
    np.testing.assert_array_equal(settings.thresholds_by_distance().T, np.float32(rows))
