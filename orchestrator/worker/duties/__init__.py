"""What the threads of a worker's main process do, whether or not any node runs."""
