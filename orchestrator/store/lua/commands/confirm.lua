#!lua flags=allow-oom
-- Follows plain writes on their connection, so that its wait for the replicas covers them.

return reply({})
