import sys

from backsearch._cli import main

sys.exit(main())
