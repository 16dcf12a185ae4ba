from bench.audit.command import main

main()
