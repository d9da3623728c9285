"""One module for each verb: its `HELP` and `USAGE`, `add_options(parser)`, and `run(args)` with the exit status."""
