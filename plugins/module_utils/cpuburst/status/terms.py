from .render import lending_words

__all__ = ["lending_words"]
