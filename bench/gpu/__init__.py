"""The steps of ``ci/gpu`` that call the package. Each is a list of tasks for one process: see `tasks`."""
