"""What a picture shows for each observation, read from a result, a policy or plain numbers."""

import lazy_loader

# Terminal text needs only exact results, so the samplers and learners load on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
