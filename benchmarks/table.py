"""Rows of results, their goals, and the one table that shows them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Goal:
    """A bound on our figure, in the row's unit."""

    text: str
    limit: float


def faster(times: float, peer: float, name: str = 'best peer') -> Goal:
    return Goal(f'{times:g}x {name}', peer / times)


def near_floor(times: float, floor: float, plus_ms: float = 0.0) -> Goal:
    slack = f' + {plus_ms:g} ms' if plus_ms else ''
    return Goal(f'≤ {times:g} floors{slack}', times * floor + plus_ms)


def under(limit: float, unit: str = 'ms') -> Goal:
    return Goal(f'≤ {limit:g} {unit}', limit)


@dataclass(frozen=True)
class Row:
    """One measurement. Figures are medians in `unit`, and lower is better."""

    what: str
    ours: float
    p99: float | None = None
    peers: Mapping[str, float] = field(default_factory=dict)
    floor: float | None = None
    goals: Sequence[Goal] = ()
    unit: str = 'ms'

    @property
    def missed(self) -> list[Goal]:
        return [goal for goal in self.goals if self.ours > goal.limit]

    def markdown(self) -> str:
        ranked = sorted(self.peers.items(), key=lambda peer: peer[1])
        goals = (
            f'{goal.text}: ' + ('**missed**' if goal in self.missed else 'met')
            for goal in self.goals
        )
        cells = [
            self.what,
            _figure(self.ours) + ('' if self.unit == 'ms' else f' {self.unit}'),
            _figure(self.p99),
            '; '.join(f'{name} {_figure(figure)}' for name, figure in ranked),
            f'{ranked[0][1] / self.ours:.1f}x' if ranked and self.ours else '',
            _figure(self.floor),
            '; '.join(goals),
        ]
        return f'| {" | ".join(cells)} |'


HEADER = """\
| What | Ours, ms | p99 | Peers, best first | Speed-up | Floor | Goals |
| --- | --: | --: | --- | --: | --: | --- |"""


def _figure(value: float | None) -> str:
    if value is None:
        return ''
    return f'{value:,.0f}' if abs(value) >= 100 else f'{value:.3g}'
