from .control.learning import learn as learn
from .control.results import Learning as Learning
from .control.results import Study as Study
from .control.schedules import Decay as Decay
from .tracker import Tracker as Tracker
