"""What stands in for a deployment on one machine: a private Redis on the data folder, and child processes."""

from orchestrator.embedded.attachment import Attachment, attach
from orchestrator.embedded.binary import server_binary
from orchestrator.embedded.children import Child, Children

__all__ = ["Attachment", "Child", "Children", "attach", "server_binary"]
