"""Pictures, plots and terminal text. Importing this package loads no drawing library."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
