from penet.cli import main

raise SystemExit(main())
