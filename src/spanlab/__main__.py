import sys

from spanlab.cli.main import main

sys.exit(main())
