"""Joins the code, the pure core and the store: a lease in, a commit out. It knows nothing of Celery."""
