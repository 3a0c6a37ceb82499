from seatunnel_core.cli import main

main()
