"""What every floor stands on: errors, files, processes, limits and progress."""
