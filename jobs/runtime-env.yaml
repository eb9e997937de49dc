# For plain `ray job submit`; see run.py. Ray shows all of this in its dashboard, so put no secret here.
env_vars:
  # Time for the last commit when the job is stopped. Ray would give it 3 s.
  RAY_JOB_STOP_WAIT_TIME_S: "120"
# Install the uploaded checkout, and so its dependencies. Leave this out if the nodes have them.
pip: ["${RAY_RUNTIME_ENV_CREATE_WORKING_DIR}"]
