"""The pure core: journal entries in, commands out. It knows neither Redis nor Celery."""
