"""The engine as a Celery worker: the app, its one task, and the threads of the main process."""
