from bench.reads.command import main

raise SystemExit(main())
