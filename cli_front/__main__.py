from cli_front.main import main

main()
