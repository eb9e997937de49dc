from hypothesis import settings

pytest_plugins = ["tests.broker", "tests.browser", "tests.jobs", "tests.registry", "tests.s3", "tests.samples"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
