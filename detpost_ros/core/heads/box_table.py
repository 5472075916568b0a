"""Tables of decoded boxes, in one tensor or several, from before or after the model's own NMS."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

from ..errors import Fault, SettingsError
from ..exported import ExportSettings
from ..formulas.boxes import centre_box, corner_box, rotated_box
from ..plan import Labelling, Plan, Segment
from ..schema import nearest, setting
from ..settings import Window
from ..views import Shape, View

MOST_FINAL_ROWS = 1000  # a table with more rows, and no count, is taken to be from before NMS
_USUAL_ROWS = {'after_nms': 300, 'queries': 300, 'before_nms': 8400}
_COLUMNS = ('box', 'score', 'class', 'scores', 'angle', 'count', 'unused')


@dataclass(frozen=True)
class BoxTable(ExportSettings, head='box_table'):
    """Any number of rows, whose columns lie in the tensors as tensor_columns says."""

    tensor_columns: tuple[str, ...] = setting(
        ('box+score+class',), f'What each tensor holds, joined by +: {", ".join(_COLUMNS)}.'
    )
    box_order: str = setting(
        'xyxy',
        'Corners with x first, corners with y first, or the centre and the size.',
        choices=('xyxy', 'yxyx', 'cxcywh'),
    )
    row_kind: str = setting(
        'after_nms',
        "What the rows are. A DETR's queries need no NMS, and are never all 0.",
        choices=tuple(_USUAL_ROWS),
    )

    expects_final_rows: ClassVar[bool] = True

    @property
    def multi_labelling(self) -> Labelling | None:  # type: ignore[override]
        return Labelling.EVERY if 'scores' in self._all_columns() else None

    def _columns(self) -> list[list[str]]:
        return [''.join(each.split()).split('+') for each in self.tensor_columns]

    def _all_columns(self) -> list[str]:
        return [name for own in self._columns() for name in own if name != 'unused']

    def _width(self, *columns: str) -> int:
        widths = {'box': 4, 'scores': len(self.class_names)}
        return sum(widths.get(name, 1) for name in columns)

    def _row_width(self, columns: Sequence[str]) -> int:
        return self._width(*columns) + self.extra_channels * ('box' in columns)

    def check(self) -> None:
        super().check()
        count, names = len(self.tensor_names), self._all_columns()
        self.require_count('tensor_columns', (count,), f'{count}, one for each of tensor_names')
        for name in set(names) - set(_COLUMNS):
            raise SettingsError(f'tensor_columns: no column {name!r}; {nearest(name, _COLUMNS)}')
        if (
            len(set(names)) < len(names)
            or set(names) - {'angle', 'count'} not in ({'box', 'scores'}, {'box', 'score', 'class'})
            or ('count' in names and ['count'] not in self._columns())
        ):
            raise SettingsError(
                f'tensor_columns is {list(self.tensor_columns)}; it needs a box, with scores or '
                'with a score and a class, each once. A count is a tensor of its own'
            )
        if 'angle' in names and self.box_order != 'cxcywh':
            raise SettingsError(f'an angle needs box_order: cxcywh; got {self.box_order}')

    def remedies(self) -> dict[Fault, str]:
        remedies = super().remedies()
        order = "Check box_order; Ultralytics' RT-DETR has the preset rtdetr"
        if self.box_units != 'normalised':
            remedies[Fault.UNIT_BOXES] += ", or for Ultralytics' RT-DETR take the preset rtdetr"
            remedies[Fault.OUTSIDE] += '; boxes in the source image need box_units: image_pixels'
        return remedies | {Fault.NO_SIZE: order, Fault.INVERTED: order}

    def dequantised(self, view: View) -> View:
        columns = self._columns()[self.tensor_names.index(view.name)]
        is_whole = columns in (['class'], ['count']) and not self.tensor_scales
        return view if is_whole else super().dequantised(view)

    def shapes(self) -> list[Shape]:
        rows, widths = _USUAL_ROWS[self.row_kind], map(self._row_width, self._columns())
        return [
            (1,) if columns == ['count'] else (rows, width) if width > 1 else (rows,)
            for columns, width in zip(self._columns(), widths)
        ]

    def plan(self, tensors: Sequence[View], picture: Window | None) -> Plan:
        is_rotated = 'angle' in self._all_columns()
        segment = Segment.empty(4 + is_rotated)
        if found := self._views(tensors):
            corners = found['box'].reordered((1, 0, 3, 2) if self.box_order == 'yxyx' else range(4))
            segment = Segment(
                found.get('scores') or found['score'],
                (*corners, found['angle']) if is_rotated else tuple(corners),
                labels=found.get('class'),
                count=found.get('count'),
            )
        decoder = centre_box if self.box_order == 'cxcywh' else corner_box
        plan = self.plan_of(segment, rotated_box if is_rotated else decoder)
        is_short = segment.count is not None or segment.anchors <= MOST_FINAL_ROWS
        is_after_nms = self.row_kind == 'after_nms' and is_short
        is_final = is_after_nms or self.row_kind == 'queries'
        return replace(plan, is_final=is_final, is_after_nms=is_after_nms)

    def _views(self, tensors: Sequence[View]) -> dict[str, View]:
        """Return each column by name, or nothing for a table without rows."""
        parts = list(zip(tensors, self._columns()))
        boxes = next(view.table(self._row_width(own)) for view, own in parts if 'box' in own)
        if boxes is None:
            return {}
        views = {}
        for tensor, columns in parts:
            if columns == ['count']:
                views['count'] = tensor.fit(1)
                continue
            rows = tensor.fit_rows(boxes.shape[0], self._row_width(columns))
            views.update(zip(columns, rows.cut([self._width(name) for name in columns])))
        return views


@dataclass(frozen=True)
class YoloEndToEnd(BoxTable, head='yolo_end2end'):
    """A box_table, by default of x1, y1, x2, y2, score and class."""
