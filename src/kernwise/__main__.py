"""``python -m kernwise``."""

import sys

from kernwise._cli.main import main

sys.exit(main())
