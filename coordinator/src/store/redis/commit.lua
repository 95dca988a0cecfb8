-- Applies one commit, atomically and once. Returns the sequence number that Redis is at afterwards,
-- -1 if a newer coordinator has taken over, or -2 if Redis has forgotten this one's epoch.
-- KEYS[1]: the meta hash. ARGV: epoch, sequence, then commands, each after its count of words.
local meta = redis.call('HMGET', KEYS[1], 'epoch', 'sequence')
local epoch, stored = tonumber(meta[1] or 0), tonumber(meta[2] or 0)
if epoch > tonumber(ARGV[1]) then return -1 end
if epoch < tonumber(ARGV[1]) then return -2 end
if stored + 1 ~= tonumber(ARGV[2]) then return stored end

-- A script that fails keeps what it has written. So the sequence number is written last, and the
-- commit is sent again whole: each of its commands can be repeated.
local at = 3
while at <= #ARGV do
  local words = tonumber(ARGV[at])
  redis.call(unpack(ARGV, at + 1, at + words))
  at = at + words + 1
end
redis.call('HSET', KEYS[1], 'sequence', ARGV[2])
return stored + 1
