from rabbitry.cli import main

main()
