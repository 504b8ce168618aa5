from shardwell.cli.main import main

main()
