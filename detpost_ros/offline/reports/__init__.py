"""Results as one HTML page that needs no other file, and runs no script."""

from .comparison import comparison_page
from .curves import CURVE_FLOOR
from .evaluation import evaluation_page

__all__ = ['CURVE_FLOOR', 'comparison_page', 'evaluation_page']
