"""``python -m aamjax``."""

from aamjax.cli.main import main

raise SystemExit(main())
