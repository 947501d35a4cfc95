from hushkube.cli.main import main

main()
