from ctc_tool.cli import main

main()
