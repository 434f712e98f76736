from cuspect.cli.main import main

raise SystemExit(main())
