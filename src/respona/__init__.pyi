from . import images as images
from . import spikes as spikes
from . import studies as studies
from .errors import UserError as UserError
from .workflows.demo import demo as demo
from .workflows.inspection import inspect as inspect
from .workflows.runs import load as load
from .workflows.runs import report as report
