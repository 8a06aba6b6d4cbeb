from .results import StudyResult as StudyResult
from .running import run as run
from .running import status as status
