import sys

from gpurules.cli import main

sys.exit(main())
