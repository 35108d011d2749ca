-- Drop all of a job but its record. It deletes before it writes, so a full server lets it run.
-- KEYS: record, the set of running jobs, outputs, issued, then every key to delete
-- ARGV: the job's id, its last status, seconds to keep the record, the prefix of heartbeat keys,
--       1 if it failed because the server is full
-- Returns the attempts, whose RQ jobs the caller removes.
local issued = redis.call('SMEMBERS', KEYS[4])
for _, output in ipairs(redis.call('SMEMBERS', KEYS[3])) do
  redis.call('DEL', output)
end
for _, attempt in ipairs(issued) do
  redis.call('DEL', ARGV[4] .. attempt)
end
redis.call('DEL', unpack(KEYS, 5))
redis.call('SREM', KEYS[2], ARGV[1])
if redis.call('EXISTS', KEYS[1]) == 1 then
  redis.call('HSET', KEYS[1], 'summary', ARGV[2])
  if ARGV[5] == '1' then
    redis.call('HSET', KEYS[1], 'full', 1)
  end
  redis.call('EXPIRE', KEYS[1], ARGV[3])
end
return issued
