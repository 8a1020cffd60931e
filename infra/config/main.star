#!/usr/bin/env lucicfg
"""Two builders in each of prod, ci and try, and a shadow of each bucket for led."""

load("//settings.star", "settings")

lucicfg.config(config_dir = "generated", fail_on_warnings = True)

luci.project(
    name = settings.project,
    buildbucket = settings.buildbucket_host,
    logdog = settings.logdog_host,
    milo = settings.milo_host,
    scheduler = settings.scheduler_host,
    swarming = settings.swarming_host,
    bindings = [
        luci.binding(
            roles = [
                "role/buildbucket.reader",
                "role/configs.reader",
                "role/logdog.reader",
                "role/scheduler.reader",
            ],
            # led reads a builder before it launches a copy.
            groups = [settings.readers, settings.developers, settings.owners],
        ),
        luci.binding(
            roles = ["role/buildbucket.owner", "role/scheduler.owner", "role/swarming.poolOwner"],
            groups = settings.owners,
        ),
    ],
)

# LogDog knows a project only by this, and no build starts without its logs.
luci.logdog(gs_bucket = settings.log_bucket)

luci.list_view(name = "training", title = "Training")

luci.recipe(
    name = "clang_ml_training",
    cipd_package = settings.bundle,
    cipd_version = "refs/heads/main",
    use_bbagent = True,
)

FUCHSIA = {
    "manifest": "flower",
    "project": "integration",
    "remote": "https://fuchsia.googlesource.com/integration",
    "architectures": ["arm64", "x64"],
}

# One model for full LTO's link, from public code bases. A local run takes the same file.
GENERAL = json.decode(io.read_file("general.json"))

def account(role):
    return "%s@%s" % (role, settings.account_domain)

def pool(role):
    return "luci.%s.%s" % (settings.project, role)

def developers_are(*roles):
    return [luci.binding(roles = ["role/buildbucket." + r for r in roles], groups = settings.developers)]

def logs_by(role):
    # A build registers its logs with its own account, in the realm of its bucket.
    return [luci.binding(roles = "role/logdog.writer", users = account(role))]

def pool_realm(role):
    # Swarming's pools.cfg names it. Buildbucket acts as the project, which may use its own realms.
    viewers = luci.binding(roles = "role/swarming.poolViewer", groups = settings.readers)
    luci.realm(name = "pools/" + role, bindings = [viewers])

def bucket_with_shadow(name):
    pool_realm(name)
    triggerers = [] if name == "prod" else developers_are("triggerer")
    luci.bucket(name = name, bindings = triggerers + logs_by(name))
    luci.bucket(
        name = name + ".shadow",
        shadows = name,
        dynamic = True,
        bindings = developers_are("creator", "triggerer") + logs_by("shadow"),
    )

def training(bucket, hours, properties, name = "clang-ml-training", **kwargs):
    """Defines a builder of the recipe."""
    luci.builder(
        name = name,
        bucket = bucket,
        executable = "clang_ml_training",
        properties = properties,
        dimensions = {"cpu": "x86-64", "os": "Linux", "pool": pool(bucket)},
        service_account = account(bucket),
        # led runs unreviewed recipes, so it gets neither prod's account nor prod's caches.
        shadow_service_account = account("shadow"),
        shadow_pool = pool("shadow"),
        caches = [swarming.cache("mlinline")],
        execution_timeout = hours * time.hour,
        # A pool may have one bot, so a build must outwait the longest of the other builder.
        expiration_timeout = 50 * time.hour,
        **kwargs
    )
    luci.list_view_entry(builder = bucket + "/" + name, list_view = "training")

bucket_with_shadow("prod")
bucket_with_shadow("ci")
bucket_with_shadow("try")
pool_realm("shadow")

# CIPD cannot search and tag in one step, so two builds must not publish at once.
training("prod", 48, FUCHSIA, schedule = "0 0 * * 6", max_concurrent_builds = 1)
training("ci", 24, dict(FUCHSIA, num_iterations = 100), schedule = "0 0 * * 3")

# The sample, so that a change to the recipe can be tried in minutes.
training("try", 1, {"rounds": 2})

# These need neither Fuchsia nor a container, so a new project can publish a model at once.
NAME = "clang-ml-training-general"
training("prod", 4, dict(GENERAL, budget_s = 1800), NAME, schedule = "0 18 * * 5", max_concurrent_builds = 1)
training("ci", 2, dict(GENERAL, budget_s = 300), NAME, schedule = "0 21 * * *")
training("try", 2, dict(GENERAL, rounds = 2), NAME)
