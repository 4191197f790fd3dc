"""All that knows Celery, kombu or billiard. A new version of those is met here and nowhere else."""
