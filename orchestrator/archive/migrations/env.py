"""Alembic runs this for `Archive`, which holds the lock and commits."""

from alembic import context

context.configure(**context.config.attributes)
context.run_migrations()
