import sys

from respona.cli import main

sys.exit(main())
