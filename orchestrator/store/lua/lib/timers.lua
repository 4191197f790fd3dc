-- What is due at a time. The command `sweep` fires it.

local function set_timer(record, kind, due) call('ZADD', K.timers, due, record.run.key .. ' ' .. kind .. ' ' .. record.id) end
local function clear_timer(record, kind) call('ZREM', K.timers, record.run.key .. ' ' .. kind .. ' ' .. record.id) end
