import sys

from respona.cli import run

sys.exit(run())
