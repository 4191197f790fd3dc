-- Which ended runs the archive still lacks. Those are in `K.unarchived` instead of `K.ended`, so that no worker of any
-- release expires them.

-- Names this archive and this version of a run. A change by any release makes it another.
local function archive_mark(text) return config.archive .. redis.sha1hex(text) end

-- What `K.used` keeps, to tell a repeat of a start from another.
local function start_digest(flow, input_digest) return redis.sha1hex(flow .. ' ' .. input_digest):sub(1, 12) end

local function owe_archive(key, since)
  call('ZREM', K.ended, key)
  call('ZADD', K.unarchived, 'NX', since, key)
end

-- True if the run has to stay for the archive's sake, and is now owed to it.
local function keep_for_archive(key, since)
  if not config.archive then return false end
  local text, mark = unpack(call('HMGET', K.run .. key, 'run', 'A'))
  if not text or mark == archive_mark(text) then return false end
  owe_archive(key, since)
  return true
end
