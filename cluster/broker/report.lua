-- Hand a worker's report to the scheduler, once, however often it is sent. Returns 0 if the job is gone.
-- KEYS: ledger, reports, reported, the attempt's heartbeat
-- ARGV: the report's id, the report, seconds to keep it, the heartbeat's milliseconds (0 ends it)
if ARGV[4] == '0' then
  redis.call('DEL', KEYS[4])
end
if redis.call('EXISTS', KEYS[1]) == 0 then
  return 0
end
if ARGV[4] ~= '0' then
  redis.call('SET', KEYS[4], 0, 'PX', ARGV[4])
end
if redis.call('SADD', KEYS[3], ARGV[1]) == 1 then
  redis.call('RPUSH', KEYS[2], ARGV[2])
  redis.call('EXPIRE', KEYS[2], ARGV[3])
  redis.call('EXPIRE', KEYS[3], ARGV[3])
end
return 1
