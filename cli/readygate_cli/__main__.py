from readygate_cli.main import main

main()
