from rocterm.cli.main import main

main()
