from bench.chaos.command import main

raise SystemExit(main())
