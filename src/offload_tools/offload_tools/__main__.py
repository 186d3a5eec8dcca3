from offload_tools.cli import main

main()
