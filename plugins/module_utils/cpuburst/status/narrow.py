from .report import filtered as narrowed

__all__ = ["narrowed"]
