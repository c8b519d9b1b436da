"""What lockprobe does beyond running a scenario: one folder for each command."""
