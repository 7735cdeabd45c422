from covercube.cli import main

main()
