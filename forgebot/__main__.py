from forgebot.cli import main

main()
