"""What differs from one LUCI project to the next. The names here are examples: set your own."""

settings = struct(
    project = "mlinline",
    buildbucket_host = "cr-buildbucket.appspot.com",
    logdog_host = "luci-logdog.appspot.com",
    milo_host = "luci-milo.appspot.com",
    scheduler_host = "luci-scheduler.appspot.com",
    swarming_host = "chromium-swarm.appspot.com",
    # A bucket of Google Cloud Storage, to which LogDog's own account may write.
    log_bucket = "example-mlinline-logs",
    # The CIPD package that holds this repository's recipe bundle.
    bundle = "infra/recipe_bundles/example.googlesource.com/mlinline",
    # Accounts are <role>@<account_domain>. Only "prod" may write to the model's CIPD prefix.
    account_domain = "example.iam.gserviceaccount.com",
    readers = "project-mlinline-readers",
    # They may start builds in ci and try, and led builds of any builder.
    developers = "project-mlinline-committers",
    owners = "project-mlinline-owners",
)
