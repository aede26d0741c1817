import sys

from torchbisect.cli import main

sys.exit(main())
