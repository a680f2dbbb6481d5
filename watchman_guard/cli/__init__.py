"""The `watchman-guard` command: one file per subcommand."""
