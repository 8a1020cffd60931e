"""Makes a recording's programs again, with other flags, in folders of ours."""
