"""The walk in docs/bags.md, on a shorter bag."""

import re
import shlex
from pathlib import Path

from .support import arrays_of, succeeds

PAGE = Path(__file__).parents[2] / 'docs/bags.md'


def test_every_command_of_the_walk():
    blocks = re.findall(r'```sh\n(detpost .*)\n```', PAGE.read_text())
    record, *commands = (shlex.split(block)[1:] for block in blocks)
    succeeds(*record, '--frames', 8)
    _, tuning, held_out, camera, _, recorded, compared, _, shrunk, _ = (
        succeeds(*words) for words in commands
    )

    def rates(text):
        return re.search(r'All \d+ \S+ \S+ \S+ (\S+) (\S+) (\S+)', text).groups()

    def tuned_rates(part):
        return re.search(rf' {part} \d+' + r' \S+ -> (\S+)' * 3, tuning).groups()

    assert rates(held_out) == tuned_rates('held-out') and rates(recorded) == tuned_rates('all')
    assert '/camera/tensors' in camera and len(arrays_of(Path('replayed'))) == 8
    assert Path('report.html').read_text().count('<image') == 8
    assert 'Of 8 frames, 8 differ' in compared and Path('changes.html').exists()
    assert 'the candidates for 8 frames of /lidar/tensors to /lidar/candidates' in shrunk
    assert 'camera.score_threshold' in Path('named.yaml').read_text()
    assert len(list(Path('to_label/points').iterdir())) == 8
