-- Refresh an attempt's heartbeat. Returns 0, and leaves no key behind, if its result is no longer wanted.
-- KEYS: wanted, the heartbeat
-- ARGV: the attempt, its progress, the heartbeat's milliseconds
if redis.call('SISMEMBER', KEYS[1], ARGV[1]) == 0 then
  return 0
end
redis.call('SET', KEYS[2], ARGV[2], 'PX', ARGV[3])
return 1
