"""Episodes, what can be estimated from them, and how they compare with the exact answers."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
