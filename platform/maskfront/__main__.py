from maskfront.cli import main

main()
