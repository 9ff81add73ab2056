from spanward_cli.main import main

main()
