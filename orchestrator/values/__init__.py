"""Values and errors as JSON text, and back. Nothing here imports a module or calls a constructor by name."""
