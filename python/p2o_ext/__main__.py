import sys

from p2o_ext.cli import main

sys.exit(main())
