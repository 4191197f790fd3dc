"""The archive: the record in SQL. SQLAlchemy takes long to import, so other folders import this one on first use."""
