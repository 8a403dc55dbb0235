from opconform.harness.cli import main

main()
