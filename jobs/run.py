"""The entry point for plain `ray job submit`. It takes a job file and the flags of `tlstream run`. From a checkout:

    ray job submit --working-dir . --runtime-env jobs/runtime-env.yaml -- \\
        python jobs/run.py jobs/kafka.toml --store s3://models/wine

Ray puts the uploaded checkout on every node's path and sets RAY_ADDRESS, so the job joins the cluster that runs it.
"""

import sys

from tlstream.cli.main import main

if __name__ == "__main__":
    main(["run", *sys.argv[1:]])
