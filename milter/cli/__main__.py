"""`python -m milter.cli`, for callers that know the interpreter but not the script's path."""

from milter.cli import main

main()
