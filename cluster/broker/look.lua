-- One instant of a job, so that an attempt that moves from the queue to a heartbeat to a report is never missed.
-- KEYS: ledger, reports, wanted, RQ's queue, RQ's set of its workers
-- ARGV: the prefix of heartbeat keys, the prefix of this job's RQ job keys
-- Lists come back as JSON, which Python parses many times faster than a nested reply.
local attempts = {}
for _, name in ipairs(redis.call('SMEMBERS', KEYS[3])) do
  local progress = redis.call('GET', ARGV[1] .. name)
  local rq = redis.call('HMGET', ARGV[2] .. name, 'status', 'worker_name')
  attempts[#attempts + 1] = {name, progress or '', rq[1] or '', rq[2] or ''}
end
return {
  redis.call('GET', KEYS[1]) or '',
  '[' .. table.concat(redis.call('LRANGE', KEYS[2], 0, -1), ',') .. ']',
  cjson.encode(attempts),
  cjson.encode(redis.call('LRANGE', KEYS[4], 0, -1)),
  redis.call('SCARD', KEYS[5]),
  redis.call('TIME'),
}
