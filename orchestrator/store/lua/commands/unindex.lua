#!lua flags=allow-oom
-- One round of deleting the runs that have been discarded, for a caller that cannot wait for the sweep.
--include labels

return reply({more = unindex()})
