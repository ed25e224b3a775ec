from .causes import CAUSES
from .why import why_text

__all__ = ["CAUSES", "why_text"]
