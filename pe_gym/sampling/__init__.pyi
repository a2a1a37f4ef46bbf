from .comparing.comparison import Comparison as Comparison
from .comparing.comparison import compare as compare
from .play.episodes import Episodes as Episodes
from .play.rollouts import rollout as rollout
from .prediction.curves import LearningCurves as LearningCurves
from .prediction.curves import learning_curves as learning_curves
from .prediction.estimation import Estimate as Estimate
from .prediction.estimation import estimate as estimate
