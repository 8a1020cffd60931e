"""What a run leaves for people to read: report.json, and the same as report.html."""
