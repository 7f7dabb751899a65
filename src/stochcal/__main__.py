import sys

from stochcal.cli import main

sys.exit(main())
