from bench.speed.command import main

raise SystemExit(main())
