from bench.inbox.command import main

raise SystemExit(main())
